"""The result of one check of `avision doctor`."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    state: Literal["ok", "absent", "FAULT"]  # "absent" is for optional components
    subject: str
    detail: str
