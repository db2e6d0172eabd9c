"""Resolves the settings of one run: default < preset < parameter file < argument."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from avision_ros.credentials import redact_setting
from avision_ros.errors import UserError
from avision_ros.io.files import write_text
from avision_ros.io.yaml_files import prefix_errors_with_path, read_yaml
from avision_ros.settings import Settings, format_unknown_name, reject_misspelt_names

Sections = dict[str, dict[str, Any]]  # Node name -> setting -> value.

WILDCARD_NODE = "**"
_ROS_BUILTIN_KEYS = ("use_sim_time", "start_type_description_service", "qos_overrides")


@dataclass(frozen=True)
class Configuration:
    """Immutable values for a set of settings classes; `config[AttentionSettings]` validates one.

    Attributes
    ----------
    classes : tuple of Settings subclasses
    preset : str
        The preset that `values` override.
    values : dict
        Explicit values, by node and setting.
    seed : int
        Random seed of the run.
    """

    classes: tuple[type[Settings], ...]
    preset: str = "default"
    values: Sections = field(default_factory=dict)
    seed: int = 0
    _validated: dict[type, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __getitem__[SettingsT: Settings](self, settings_class: type[SettingsT]) -> SettingsT:
        if settings_class not in self._validated:
            overrides = self.values.get(settings_class.section, {})
            accepted = {
                key: value for key, value in overrides.items() if key in settings_class.model_fields
            }
            self._validated[settings_class] = settings_class.preset(self.preset, **accepted)
        return self._validated[settings_class]

    def is_given(self, section: str, key: str) -> bool:
        """Return whether a file or an argument sets `key` of `section` explicitly."""
        return key in self.values.get(section, {})

    def with_preset(self, preset: str) -> "Configuration":
        """Return a copy with the same explicit values and another `preset`."""
        return replace(self, preset=preset)

    def with_values(self, values: Mapping[str, Any]) -> "Configuration":
        """Return a copy in which `values` override the current ones.

        Parameters
        ----------
        values : mapping
            A key is `node.setting`, or `setting` for every node that declares it.

        Raises
        ------
        UserError
            If a key is unknown or a value is invalid.
        """
        known_settings = _index_settings(self.classes).values()
        merged = {section: dict(overrides) for section, overrides in self.values.items()}
        for name, value in values.items():
            matching_settings = [
                (section, key)
                for section, key in known_settings
                if name in (key, f"{section}.{key}")
            ]
            if not matching_settings:
                names = {
                    f"{section}.{key}" if "." in name else key for section, key in known_settings
                }
                raise UserError(format_unknown_name("setting", name, names))
            for section, key in matching_settings:
                merged.setdefault(section, {})[key] = value
        config = replace(self, values=merged)
        for settings_class in self.classes:
            config[settings_class]  # Validates before any work starts.
        return config

    def with_fallbacks(self, values: Mapping[str, Any]) -> "Configuration":
        """Return a copy with those `node.setting` values that are not already set explicitly."""
        return self.with_values(
            {name: value for name, value in values.items() if not self.is_given(*name.split("."))}
        )

    def with_file(
        self,
        path: Path,
        unused_classes: Iterable[type[Settings]] = (),
        namespace: str | None = None,
    ) -> "Configuration":
        """Return a copy in which a ROS parameter file overrides the current values.

        Parameters
        ----------
        path : Path
            The parameter file. Entries for other nodes are ignored.
        unused_classes : iterable of Settings subclasses
            Settings that the file may contain but that this run does not use.
        namespace : str, optional
            Entries for other namespaces are ignored.

        Raises
        ------
        UserError
            If the file is invalid, a name is misspelt or a value is invalid.
        """
        accepted, unused = _index_settings(self.classes), _index_settings(unused_classes)
        nodes = {cls.section for cls in self.classes}
        sections = read_parameter_file(path, namespace)
        shared = sections.pop(WILDCARD_NODE, {})
        values = {name: shared[key] for name, (_, key) in accepted.items() if key in shared}
        with prefix_errors_with_path(path):
            reject_misspelt_names(
                "setting", shared, {key for _, key in (accepted | unused).values()}
            )
            reject_misspelt_names(
                "node", sections, {node for node, _ in (accepted | unused).values()}
            )
            for node in nodes & sections.keys():
                for key, value in _flatten_sections(sections[node], nodes).items():
                    name = key if key in accepted else f"{node}.{key}"
                    if name in accepted or not (name in unused or key in _ROS_BUILTIN_KEYS):
                        values[name] = value
            return self.with_values(values)

    def with_defaults(self, path: Path) -> "Configuration":
        """Return a copy with a parameter file as defaults, below the preset and explicit values."""
        defaults = Configuration(self.classes).with_file(path).values
        for cls in self.classes:
            for key in cls.presets.get(self.preset, {}):
                defaults.get(cls.section, {}).pop(key, None)
        nodes = defaults.keys() | self.values.keys()
        return replace(
            self, values={n: defaults.get(n, {}) | self.values.get(n, {}) for n in nodes}
        )

    def to_sections(self) -> Sections:
        """Return the resolved value of every setting, by node."""
        sections: Sections = {}
        for cls in self.classes:
            for key, value in self[cls].model_dump(mode="json").items():
                # ROS cannot read an empty list, since it has no type.
                sections.setdefault(cls.section, {})[key] = "" if value == [] else value
        return sections

    def save(self, path: Path) -> None:
        """Write the final values as a parameter file that `--params` and ROS both read."""
        sections = {
            node: {key: redact_setting(value) for key, value in values.items()}
            for node, values in self.to_sections().items()
        }
        text = format_parameter_file(sections)
        text = f"# preset: {self.preset}, seed: {self.seed}\n{text}"
        write_text(path, text + _create_checksum_line(text.encode(errors="replace")).decode())


def is_unedited_settings_file(path: Path) -> bool:
    """Return whether `path` is exactly as `Configuration.save` wrote it."""
    content = path.read_bytes() if path.is_file() else b""
    body = content[: -len(_create_checksum_line(b""))]
    return content == body + _create_checksum_line(body)


def _create_checksum_line(content: bytes) -> bytes:
    return b"# checksum: %08x\n" % zlib.crc32(content)


def format_parameter_file(sections: Sections) -> str:
    """Return `sections` as the YAML text of a ROS parameter file."""
    nodes = {f"/**/{node}": {"ros__parameters": values} for node, values in sections.items()}
    return yaml.safe_dump(nodes, sort_keys=False, allow_unicode=True)


def read_parameter_file(path: Path, namespace: str | None = None) -> Sections:
    """Read the parameters of a ROS parameter file, by node.

    Parameters
    ----------
    path : Path
    namespace : str, optional
        Entries for other namespaces are ignored.

    Raises
    ------
    UserError
        If the file is malformed, or `namespace` is None and one node is set in two namespaces.
    """
    sections: Sections = {}
    namespaces: dict[str, str] = {}
    for name, parameters in _iterate_node_entries(path, read_yaml(path).items()):
        node_namespace, _, node = name.strip("/").rpartition("/")
        if node_namespace and namespace is not None:
            if (
                not fnmatchcase(f"{namespace.strip('/')}/", f"{node_namespace}/")
                and node_namespace != "**"
            ):
                continue
        elif (
            node_namespace
            and "*" not in node_namespace
            and namespaces.setdefault(node, node_namespace) != node_namespace
        ):
            raise UserError(
                f"{path} sets {node} in /{namespaces[node]} and in /{node_namespace}; "
                "keep only one."
            )
        sections.setdefault(node, {}).update(parameters)
    return sections


def _iterate_node_entries(
    path: Path, entries: Iterable[tuple[str, Any]]
) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, entry in entries:
        if not isinstance(entry, dict):
            raise UserError(f"{path}: put '{name}' under '/**/<node>:' and 'ros__parameters:'.")
        with prefix_errors_with_path(path):
            reject_misspelt_names("key", entry, {"ros__parameters"})
        if "ros__parameters" in entry:
            parameters = entry["ros__parameters"] or {}
            if not isinstance(parameters, dict):
                raise UserError(
                    f"{path}: 'ros__parameters' of {name} must hold 'key: value' lines."
                )
            yield str(name), {str(key): value for key, value in parameters.items()}
        else:  # A namespace.
            inner = ((f"{name}/{str(key).lstrip('/')}", value) for key, value in entry.items())
            yield from _iterate_node_entries(path, inner)


def _flatten_sections(parameters: Mapping[str, Any], sections: set[str]) -> dict[str, Any]:
    """Read `detector: {threshold: 0.7}` as `detector.threshold`, as `ros2 param dump` means it."""
    flat: dict[str, Any] = {}
    for key, value in parameters.items():
        is_nested = key in sections and isinstance(value, dict)
        flat |= {f"{key}.{inner}": v for inner, v in value.items()} if is_nested else {key: value}
    return flat


def _index_settings(classes: Iterable[type[Settings]]) -> dict[str, tuple[str, str]]:
    """Return the (node, key) of each setting, by its `node.key` name."""
    return {
        f"{cls.section}.{key}": (cls.section, key) for cls in classes for key in cls.model_fields
    }
