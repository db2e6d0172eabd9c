"""Exposes a node's settings as ROS parameters."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from avision_ros.credentials import redact_setting
from avision_ros.errors import UserError
from avision_ros.io.configuration import Configuration
from avision_ros.settings import (
    PRESETS,
    Settings,
    format_allowed_values,
    format_unknown_name,
    get_bounds,
)


def declare_settings(
    node: Node, classes: Sequence[type[Settings]], on_change: Callable[[Configuration], None]
) -> Configuration:
    """Declare each setting as a parameter of `node`, and validate later changes.

    Parameters
    ----------
    node : rclpy.node.Node
    classes : sequence of Settings subclasses
        The last is the node's own. Parameters of other sections are named `section.key`.
    on_change : callable
        Receives each new configuration. It may raise UserError to reject it, and is then called
        again with the previous one.

    Returns
    -------
    Configuration
        The initial values.

    Raises
    ------
    UserError
        If an initial value is invalid.
    """
    node_name = classes[-1].section
    owners = {
        get_parameter_name(node_name, cls.section, key): (cls, key)
        for cls in classes
        for key in cls.model_fields
    }
    fields = {name: cls.model_fields[key] for name, (cls, key) in owners.items()}

    def qualify_names(values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            f"{cls.section}.{key}": values[name]
            for name, (cls, key) in owners.items()
            if name in values
        }

    overrides = {key: parameter.value for key, parameter in node._parameter_overrides.items()}
    for key in overrides.keys() - {*fields, "preset", "use_sim_time"}:
        # Not an error: a parameter file's /** section also holds other nodes' keys.
        node.get_logger().warning(format_unknown_name("setting", key, fields))
    preset_description = f"The settings preset: {', '.join(PRESETS)}."
    preset = node.declare_parameter(
        "preset", "default", ParameterDescriptor(description=preset_description, read_only=True)
    )
    config = Configuration(tuple(classes), preset.value).with_values(qualify_names(overrides))
    sections = config.to_sections()
    for name, (cls, key) in owners.items():
        # Parameters are readable by every node, and are broadcast on /parameter_events.
        public_value = redact_setting(sections[cls.section][key])
        node.declare_parameter(
            name, public_value, _create_descriptor(fields[name]), ignore_override=True
        )

    def on_set_parameters(parameters: Sequence[Parameter]) -> SetParametersResult:
        nonlocal config
        try:
            new_config = config.with_values(qualify_names({p.name: p.value for p in parameters}))
            on_change(new_config)  # The stage may reject it too, as for a missing file.
        except UserError as error:
            on_change(config)
            return SetParametersResult(successful=False, reason=str(error))
        config = new_config
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(on_set_parameters)
    return config


def get_parameter_name(node_name: str, section: str, key: str) -> str:
    """Return the ROS parameter of the node `node_name` that holds the setting `section.key`."""
    return key if section == node_name else f"{section}.{key}"


def _create_descriptor(field: FieldInfo) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=field.description or "",
        additional_constraints=format_allowed_values(field),
        read_only=bool(field.frozen),
        dynamic_typing=True,  # rclpy rejects 2 for a float; pydantic validates instead.
    )
    low, high = get_bounds(field)
    if low is not None and high is not None:
        if field.annotation is int:
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high))]
        elif field.annotation is float:
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return descriptor
