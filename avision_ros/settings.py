"""The base class of all settings, and the formatting of validation errors."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from inspect import cleandoc, formatannotation
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic.fields import FieldInfo

from avision_ros.errors import UserError

PRESETS = ("default", "paper")
_FIELDS_HEADING = "\n\nAttributes\n----------\n"
_COMPARISON_OPERATORS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}


class Settings(BaseModel):
    """Immutable, flat settings, from which ROS parameters, `--set` and the docs are derived.

    Declare each with `Field(default, description=..., ge=..., le=...)`, as a bool, number, string,
    `Literal` or a tuple of one of those. `frozen=True` marks one that a running node cannot change.
    The fields are appended to the docstring of each subclass, so that `help()` lists them.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    section: ClassVar[str]  # the node that reads these, and their key in a parameter file
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # overrides by preset name

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        if entries := [_format_field(name, field) for name, field in cls.model_fields.items()]:
            cls.__doc__ = cleandoc(cls.__doc__ or "") + _FIELDS_HEADING + "\n".join(entries)

    @field_validator("*", mode="before")
    @classmethod
    def _split_lists(cls, value: Any, info: ValidationInfo) -> Any:
        """Parse "a, b" or "[a, b]" as a list: the CLI passes text, and ROS has no empty list."""
        is_tuple = get_origin(cls.model_fields[str(info.field_name)].annotation) is tuple
        if is_tuple and isinstance(value, str):
            return [item.strip() for item in value.strip("[] ").split(",") if item.strip()]
        return value

    @classmethod
    def preset(cls, name: str = "default", /, **values: Any) -> Self:
        """Create the settings of a preset.

        Parameters
        ----------
        name : {"default", "paper"}
            "paper" is the method as published.
        **values
            Settings that override the preset.

        Returns
        -------
        Settings
            An instance of this class.

        Raises
        ------
        UserError
            If `name` or a key is unknown, or a value is invalid.
        """
        if name not in PRESETS:
            raise UserError(format_unknown_name("preset", name, PRESETS))
        return cls.from_values({**cls.presets.get(name, {}), **values})

    def changed(self, **values: Any) -> Self:
        """Return a validated copy with some settings replaced.

        Parameters
        ----------
        **values
            The new values, by setting name.

        Raises
        ------
        UserError
            If a key is unknown or a value is invalid.
        """
        return self.from_values({**self.model_dump(), **values})

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Create validated settings.

        Parameters
        ----------
        values : mapping of str to object
            By field name. Omitted fields have their defaults.

        Raises
        ------
        UserError
            If a name is unknown or a value is invalid. The message describes the first error.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            names = [field.alias or key for key, field in cls.model_fields.items()]
            raise UserError(format_validation_error(error, names)) from None


def get_description(settings_class: type[Settings]) -> str:
    """Return the docstring of `settings_class` without the generated list of fields."""
    return cleandoc((settings_class.__doc__ or "").partition(_FIELDS_HEADING)[0])


def format_validation_error(error: ValidationError, known_keys: Iterable[str]) -> str:
    """Format the first entry of `error` as one line."""
    first_error = error.errors()[0]
    key = ".".join(map(str, first_error["loc"]))
    if first_error["type"] == "extra_forbidden":
        return format_unknown_name("setting", key, known_keys)
    reason = first_error["msg"].removeprefix("Value error, ")
    if first_error["type"] == "missing":
        return f"'{key}' is missing."
    return f"{key} cannot be {first_error['input']!r}: {reason}." if key else reason


def format_unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Format an error for `name` that suggests its closest match in `known`, or lists them all."""
    known = sorted(known)
    if nearest := get_close_matches(name, known, n=1) or get_close_matches(name.lower(), known):
        return f"Unknown {kind} '{name}'; did you mean '{nearest[0]}'?"
    return f"Unknown {kind} '{name}'; choose from: {', '.join(known)}."


def reject_misspelt_names(kind: str, names: Iterable[Any], known: set[str]) -> None:
    """Raise UserError if one of `names` is a close, inexact match to one in `known`.

    Other unknown names are accepted, because a parameter file may also configure other programs.
    """
    for name in sorted(set(map(str, names)) - known):
        normalised = name.lower().replace("-", "_")
        if normalised.rstrip("0123456789") in known - {normalised}:  # camera2 is another node
            continue
        transpositions = {
            normalised[:i] + normalised[i : i + 2][::-1] + normalised[i + 2 :]
            for i in range(len(normalised))
        }
        if suggestions := sorted(transpositions & known) or get_close_matches(
            normalised, known, n=1, cutoff=0.87
        ):
            raise UserError(f"Unknown {kind} '{name}'; did you mean '{suggestions[0]}'?")


def get_bounds(field: FieldInfo) -> tuple[float | None, float | None]:
    """Return the lower and upper bound of `field`; None where it is unbounded."""
    limits = _get_limits(field)
    return limits.get("ge", limits.get("gt")), limits.get("le", limits.get("lt"))


def format_allowed_values(field: FieldInfo) -> str:
    """Format the choices or bounds of `field`; empty if it is unconstrained."""
    if get_origin(field.annotation) is Literal:
        return ", ".join(repr(choice) for choice in get_args(field.annotation))
    return ", ".join(
        f"{_COMPARISON_OPERATORS[kind]} {limit:g}" for kind, limit in _get_limits(field).items()
    )


def _format_field(name: str, field: FieldInfo) -> str:
    """Format a NumPy-style docstring entry: the type, range, default and description."""
    parts = (
        _format_type(field.annotation),
        format_allowed_values(field),
        "required" if field.is_required() else f"default {field.default!r}",
    )
    return f"{name} : {'; '.join(filter(None, parts))}\n    {field.description or ''}".rstrip()


def _format_type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return type(arguments[0]).__name__
    if origin is Annotated:
        return _format_type(arguments[0])
    if origin is tuple:
        return f"tuple of {_format_type(arguments[0])}"
    return formatannotation(annotation)


def _get_limits(field: FieldInfo) -> dict[str, float]:
    return {
        kind: float(getattr(constraint, kind))
        for kind in _COMPARISON_OPERATORS
        for constraint in field.metadata
        if hasattr(constraint, kind)
    }
