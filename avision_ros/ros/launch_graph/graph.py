"""Builds a pipeline's launch graph: the nodes, parameters and remappings to start."""

import posixpath
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ament_index_python.packages import PackageNotFoundError, get_package_prefix

from avision_ros.errors import UserError
from avision_ros.head.head_state import FIXED_FRAME
from avision_ros.head.kinematics import Head
from avision_ros.io.bags.layout import list_bag_files
from avision_ros.io.configuration import Configuration, Sections, read_parameter_file
from avision_ros.io.frames import NO_TOPIC
from avision_ros.io.sources import open_source
from avision_ros.resources import find_resource
from avision_ros.ros.launch_graph.arguments import LaunchArguments
from avision_ros.ros.launch_graph.node_classes import load_node_class
from avision_ros.ros.names import validate_name
from avision_ros.ros.node_settings import NODE_SETTINGS, NodeSettings
from avision_ros.ros.parameters import get_parameter_name

SOURCE_NODES = ("head_sim", "camera")
_NODES_BY_SOURCE = {"sim": ["head_sim"], "topic": [], "browser": ["dashboard"]}
_ANCHOR_FRAME = "avision_fixed_frame"
_MAX_TF_FREQUENCY = 1000.0  # robot_state_publisher's limit; its default of 20 Hz drops frames.


@dataclass(frozen=True)
class ExternalNode:
    """A node from another package, such as rviz."""

    package: str
    executable: str
    node_name: str  # As the executable sets it.
    arguments: list[str] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)

    def find_executable(self) -> Path | None:
        """Return the path of the executable, or None if the package is not installed."""
        try:
            return Path(get_package_prefix(self.package), "lib", self.package, self.executable)
        except (PackageNotFoundError, OSError):  # OSError: no ROS setup is sourced
            return None


@dataclass(frozen=True)
class LaunchGraph:
    """Everything that a launch starts.

    Attributes
    ----------
    config : Configuration
        The resolved settings of all nodes.
    namespace : str
        The absolute namespace of all nodes.
    remappings : list of (str, str)
        The topic remappings of all nodes.
    nodes : dict
        The ROS parameters of each node of this package, by node name, in start order.
    external_nodes : list of ExternalNode
    notes : list of str
        Messages to log at start-up.
    """

    config: Configuration
    namespace: str
    remappings: list[tuple[str, str]]
    nodes: Sections
    external_nodes: list[ExternalNode]
    notes: list[str]


def build_launch_graph(
    pipeline: str, arguments: LaunchArguments, values: Mapping[str, Any] | None = None
) -> LaunchGraph:
    """Resolve which nodes a pipeline runs, and with which parameters.

    Parameters
    ----------
    pipeline : str
        The name of a file in `config/`, whose keys list the nodes.
    arguments : LaunchArguments
    values : mapping, optional
        Settings by `key` or `node.key`. They override the preset, files and arguments.

    Returns
    -------
    LaunchGraph

    Raises
    ------
    UserError
        If a name, file or value is invalid, or an argument does not apply to the pipeline.
    """
    namespace = "/" + validate_name(arguments.namespace).lstrip("/")
    image = validate_name(arguments.image_topic) or "image"
    config = _load_configuration(pipeline, arguments).with_values(values or {})
    config = _apply_implied_settings(_route_geometry_topics(config))
    camera_frame = _get_given_value(config, "camera_frame")
    description = _read_robot_description(config, arguments, camera_frame)
    shared = {"preset": config.preset, "use_sim_time": arguments.use_sim_time}
    names = _get_node_names(config)
    unused = {other for name in names for other in load_node_class(name).get_unused_nodes(config)}
    nodes = {name: _get_parameters(config, name) | shared for name in names if name not in unused}
    head = Head.from_urdf(description, camera_frame) if description else None
    if "camera" in nodes and head:
        nodes["camera"].setdefault("frame_id", head.camera_frame)
    external_nodes, notes = [], []
    if arguments.source == "topic":
        notes.append(f"Reading images from {posixpath.join(namespace, image)}.")
    if arguments.tf and description:
        name = "robot_state_publisher"
        parameters = {"robot_description": description, "publish_frequency": _MAX_TF_FREQUENCY}
        if (publisher := ExternalNode(name, name, name, parameters=parameters)).find_executable():
            external_nodes.append(publisher)
        else:
            notes.append(f"{name} is not installed, so no TF is published.")
    elif arguments.tf and "frame_anchor" not in nodes:
        notes.append("tf2_msgs is not installed, so no TF is published.")
    if arguments.rviz:
        external_nodes.append(
            _create_rviz_node(pipeline, _assign_view_frame(nodes, head, namespace))
        )
    for external_node in external_nodes:
        external_node.parameters["use_sim_time"] = arguments.use_sim_time
    remappings = [("image", image)]
    if arguments.source == "sim":  # Keeps its TF apart from other robots' TF.
        remappings += [("/tf", "tf"), ("/tf_static", "tf_static")]
    return LaunchGraph(config, namespace, remappings, nodes, external_nodes, notes)


def _load_configuration(pipeline: str, arguments: LaunchArguments) -> Configuration:
    pipeline_path = find_resource("config", pipeline, ".yaml")
    sources = _NODES_BY_SOURCE.get(arguments.source, ["camera"])
    # The recorder starts first and stops last, so that it misses no message.
    recorder = ["recorder"] if arguments.record else []
    names = [
        *recorder,
        *sources,
        *(
            name
            for name in read_parameter_file(pipeline_path)
            if name not in (*SOURCE_NODES, *sources)
        ),
    ]
    if arguments.source != "sim" and (arguments.tf or arguments.rviz) and find_spec("tf2_msgs"):
        names.append("frame_anchor")
    classes = tuple(cls for name in names for cls in load_node_class(name).get_settings_classes())
    known_keys = {key for cls in classes for key in cls.model_fields}

    def filter_known_keys(**values: Any) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key in known_keys}

    config = Configuration(classes, arguments.preset_name).with_defaults(pipeline_path)
    if arguments.source == "sim":
        config = config.with_values(filter_known_keys(held=False, only_simulator=True))
    if arguments.params_file:
        config = config.with_file(
            Path(arguments.params_file).expanduser(), NODE_SETTINGS, arguments.namespace or None
        )
    if arguments.source != "sim":  # A real head starts held, regardless of `params_file`.
        config = config.with_values(filter_known_keys(held=True))
    config = config.with_values(_get_source_and_recorder_values(arguments))
    for key in ("depth_topic", "fixed_frame", "calibration", "world", "urdf", "model"):
        if value := getattr(arguments, key):
            if key not in known_keys and key != "urdf":
                raise UserError(
                    f"{key}:= does not apply to {pipeline} with source:={arguments.source}."
                )
            config = config.with_values(filter_known_keys(**{key: value}))
    return config


def _route_geometry_topics(config: Configuration) -> Configuration:
    """Assign `depth_topic` and `odometry_topic` to `camera` if it plays a bag, else to the rest.

    `camera` republishes a bag's depth and odometry under the default names, which the other nodes
    detect.
    """
    camera, cleared = config.values.get("camera", {}), []
    is_bag = bool(camera.get("source") and list_bag_files(Path(camera["source"]).expanduser()))
    for key in ("depth_topic", "odometry_topic"):
        if camera.get(key, NO_TOPIC) != NO_TOPIC:
            owners = [
                name for name, values in config.values.items() if values.get(key) == camera[key]
            ]
            cleared += [f"{name}.{key}" for name in owners if (name != "camera") == is_bag]
    return config.with_values(dict.fromkeys(cleared, ""))


def _get_node_names(config: Configuration) -> list[str]:
    """Return the sections that are nodes; `detector`, for example, is not one."""
    return [cls.section for cls in config.classes if issubclass(cls, NodeSettings)]


def _get_parameters(config: Configuration, node_name: str) -> dict[str, Any]:
    """Return the node's parameters that are set by a file or an argument."""
    sections = config.to_sections()
    return {
        get_parameter_name(node_name, cls.section, key): sections[cls.section][key]
        for cls in load_node_class(node_name).get_settings_classes()
        for key in cls.model_fields
        if config.is_given(cls.section, key)
    }


def _apply_implied_settings(config: Configuration) -> Configuration:
    # The recorder is last, because its settings depend on those that the other nodes imply.
    for node in sorted(_get_node_names(config), key="recorder".__eq__):
        config = config.with_fallbacks(load_node_class(node).get_implied_settings(config))
    return config


def _get_source_and_recorder_values(arguments: LaunchArguments) -> dict[str, Any]:
    values: dict[str, Any] = {}
    if arguments.source == "browser":
        values["dashboard.browser_camera"] = True
    if arguments.source not in _NODES_BY_SOURCE:
        values["camera.source"] = arguments.source
        if arguments.image_topic != "image":
            values["camera.topic"] = arguments.image_topic
    if arguments.record and isinstance(arguments.record, str):
        values["recorder.folder"] = str(Path(arguments.record).expanduser().absolute())
    return values


def _get_given_value(config: Configuration, key: str) -> str:
    """Return the first value that a file or an argument gives `key` in any node, or ""."""
    sections = config.to_sections()
    return next((sections[node][key] for node in sections if config.is_given(node, key)), "")


def _read_robot_description(
    config: Configuration, arguments: LaunchArguments, camera_frame: str
) -> str:
    """Return the URDF text of the simulator, the `urdf` setting or the played bag, or ""."""
    sections, given_urdf = config.to_sections(), _get_given_value(config, "urdf") or arguments.urdf
    if urdf := sections.get("head_sim", {}).get("urdf", given_urdf):
        return find_resource("urdf", urdf, ".urdf").read_text(encoding="utf-8-sig")
    camera = sections.get("camera")
    if camera and list_bag_files(Path(camera["source"]).expanduser()):
        recorded = open_source(camera["source"], camera["topic"] or None).robot_description
        with suppress(UserError):  # The recorded URDF may have no camera.
            if recorded and Head.from_urdf(recorded, camera_frame):
                return recorded
    return ""


def _assign_view_frame(nodes: Sections, head: Head | None, namespace: str) -> str:
    """Return rviz's fixed frame, and configure `frame_anchor`, if it runs, to publish it."""
    if "frame_anchor" in nodes:  # A real robot's root frame is known only at run time.
        anchor_frame = posixpath.join(namespace, _ANCHOR_FRAME).lstrip("/")
        return str(nodes["frame_anchor"].setdefault("fixed_frame", anchor_frame))
    if "head_sim" in nodes and "scene_memory" in nodes:  # The simulated base can move.
        return "map"
    return head.base_frame if head else FIXED_FRAME


def _create_rviz_node(pipeline: str, fixed_frame: str) -> ExternalNode:
    config_path = find_resource("config", pipeline, ".rviz")
    rviz = ExternalNode("rviz2", "rviz2", "rviz", ["-d", str(config_path), "-f", fixed_frame])
    if not rviz.find_executable():
        raise UserError("rviz2 is not installed; install it, or omit rviz:=true.")
    return rviz
