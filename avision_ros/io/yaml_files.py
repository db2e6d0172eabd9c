"""Reads YAML files with size limits and one-line error messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from avision_ros.errors import UserError

MAX_BYTES = 1_000_000
MAX_DEPTH = 64
MAX_VALUES = 100_000  # With every alias expanded.


class OpenCvMatrix(dict[str, Any]):
    """A mapping that OpenCV's `FileStorage` has tagged `!!opencv-matrix`."""


class _Loader(yaml.SafeLoader):
    """Merges mappings with the same key, as ROS does; PyYAML keeps only the last.

    It also enforces `MAX_DEPTH` and `MAX_VALUES` while it parses, before any alias is expanded.
    """

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = self._max_depth = self._value_count = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # Height and value count, expanded.

    def compose_node(self, parent: Any, index: Any) -> Any:
        line = self.peek_event().start_mark.line + 1
        is_alias = self.check_event(yaml.AliasEvent)
        count_before, max_depth_before = self._value_count, self._max_depth
        self._depth += 1
        self._max_depth, self._value_count = self._depth, self._value_count + 1
        self._check_limits(line)
        node: Any = super().compose_node(parent, index)
        if not is_alias:
            self._extents[node] = self._max_depth - self._depth, self._value_count - count_before
        elif node in self._extents:
            height, count = self._extents[node]
            self._max_depth, self._value_count = self._depth + height, count_before + count
            self._check_limits(line)
        else:
            raise UserError(f"line {line}: an alias refers to a block that contains it; remove it.")
        self._depth -= 1
        self._max_depth = max(self._max_depth, max_depth_before)
        return node

    def _check_limits(self, line: int) -> None:
        if self._max_depth > MAX_DEPTH:
            raise UserError(f"line {line}: nesting exceeds the limit of {MAX_DEPTH} levels.")
        if self._value_count > MAX_VALUES:
            raise UserError(
                f"line {line}: exceeds the limit of {MAX_VALUES:,} values, aliases expanded."
            )

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        blocks: dict[str, yaml.MappingNode] = {}
        for index, (key, value) in enumerate(node.value):
            is_named = isinstance(key, yaml.ScalarNode) and key.value != "<<"
            if is_named and isinstance(value, yaml.MappingNode):
                if previous_block := blocks.get(key.value):
                    value = yaml.MappingNode(value.tag, [*previous_block.value, *value.value])
                    node.value[index] = key, value
                blocks[key.value] = value
        return super().construct_mapping(node, deep)


def _construct_opencv_matrix(loader: Any, node: Any) -> OpenCvMatrix:
    return OpenCvMatrix(loader.construct_mapping(node, deep=True))


_Loader.add_constructor("tag:yaml.org,2002:opencv-matrix", _construct_opencv_matrix)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the top-level mapping of a YAML file; empty for an empty file.

    Raises
    ------
    UserError
        If the file is unreadable, invalid or not a mapping, or exceeds `MAX_BYTES`, `MAX_DEPTH` or
        `MAX_VALUES`.
    """
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UserError(f"exceeds the limit of {MAX_BYTES:,} bytes for a YAML file.")
        # OpenCV writes a colon in this directive, which YAML does not allow.
        content = yaml.load(data.replace(b"%YAML:1.0", b"#YAML:1.0", 1), _Loader)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.reader.ReaderError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except (yaml.YAMLError, ValueError) as error:  # ValueError: a date such as 2024-13-01.
        raise UserError(f"{path} is not valid YAML: {_describe_yaml_error(error)}") from None
    if not isinstance(content, dict | None):
        raise UserError(f"{path} must hold 'key: value' lines.")
    return content or {}


@contextmanager
def prefix_errors_with_path(path: Path) -> Iterator[None]:
    """Prefix the message of a UserError raised in the block with `path`."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _describe_yaml_error(error: Exception) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        return f"{error}."
    line, problem = error.problem_mark.line + 1, str(error.problem)
    if "\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or ""):  # Common in pasted text.
        return f"line {line}: {problem}; replace the file's no-break spaces with plain ones."
    if r"'\t'" in problem:
        return f"line {line} has a tab; use spaces."
    if "double-quoted" in str(error.context) and "escape" in problem:
        return f"line {line} has a backslash in double quotes; use single quotes."
    return f"line {line}: {problem}."
