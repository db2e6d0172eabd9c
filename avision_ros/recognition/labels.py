"""Validation and lookup of object labels."""

import unicodedata

from avision_ros.errors import UserError
from avision_ros.recognition.contents import Objects
from avision_ros.settings import format_unknown_name

_MAX_LABEL_LENGTH = 1000


def validate_label(label: str) -> str:
    """Return `label` in Unicode NFC, so that equivalent spellings are one label.

    Raises
    ------
    UserError
        If `label` is not a string, is blank, is too long or contains a surrogate.
    """
    if not isinstance(label, str) or not label.strip() or len(label) > _MAX_LABEL_LENGTH:
        raise UserError(
            f"A label must be text of 1 to {_MAX_LABEL_LENGTH} characters; give a name."
        )
    if any(unicodedata.category(character) == "Cs" for character in label):
        raise UserError(f"The label {label!a} is not valid UTF-8; rename it.")
    return unicodedata.normalize("NFC", label)


def resolve_label(label: str, objects: Objects) -> str:
    """Return the key of `objects` for `label`. Raises UserError if it is not taught."""
    label = validate_label(label)
    if not objects:
        raise UserError(f"Nothing has been taught, so there is no '{label}'.")
    if label not in objects:
        raise UserError(format_unknown_name("object", label, objects))
    return label
