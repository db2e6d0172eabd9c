"""The state of an object library: views by id, their labels, and the undo history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from avision_ros.recognition.samples import Sample

type Objects = Mapping[str, Sequence[Sample]]


class Assignment(NamedTuple):
    """The label that a view is an example of, or with `is_negative` a counterexample of."""

    label: str
    is_negative: bool = False


BACKGROUND = Assignment("")  # No object's label is empty.


class View(NamedTuple):
    """A sample and its assignment."""

    assignment: Assignment
    sample: Sample


type Updates = Mapping[int, View | None]  # By view id; None removes the view.


@dataclass(frozen=True, slots=True)
class Change:
    """One entry of the history.

    Attributes
    ----------
    id : int
    time : float
        Seconds since the Unix epoch.
    description : str
    previous : mapping
        The assignment that each affected view had before, by view id; None for a new view.
    """

    id: int
    time: float
    description: str
    previous: Mapping[int, Assignment | None] = field(repr=False)


@dataclass(frozen=True)
class Contents:
    """One immutable state of a library, without its removed views.

    Views are ordered by id, and labels by their first view, so the order does not depend on the
    changes that led to the state. `next_id` numbers views, and `next_change_id` both changes and
    teach sessions; neither ever decreases.
    """

    metadata: dict[str, Any] = field(default_factory=dict)  # The store's `about` record.
    views: Mapping[int, View] = field(default_factory=dict)
    history: Sequence[Change] = ()  # The oldest first.
    next_id: int = 1
    next_change_id: int = 1

    @cached_property
    def groups(self) -> dict[Assignment, list[Sample]]:
        """The samples of each assignment."""
        groups: dict[Assignment, list[Sample]] = {}
        for _, (assignment, sample) in sorted(self.views.items()):
            groups.setdefault(assignment, []).append(sample)
        return groups

    @cached_property
    def objects(self) -> Objects:
        """The taught views of each label."""
        groups = self.groups.items()
        return {key.label: samples for key, samples in groups if key.label and not key.is_negative}

    @cached_property
    def negatives(self) -> Objects:
        """The rejected views of each label that has any."""
        return {key.label: samples for key, samples in self.groups.items() if key.is_negative}

    @property
    def backgrounds(self) -> Sequence[Sample]:
        """The images without taught objects."""
        return self.groups.get(BACKGROUND, ())


def apply_updates(views: Mapping[int, View], updates: Updates) -> dict[int, View]:
    """Return `views` with `updates` applied."""
    return {view_id: view for view_id, view in {**views, **updates}.items() if view}


def find_renamed_labels(before: Objects, after: Objects) -> dict[str, str | None]:
    """Map each label that has gone to the one label that has all of its views, or else to None."""
    owners = {sample.id: label for label, samples in after.items() for sample in samples}
    successors = {
        label: {owners.get(sample.id) for sample in samples}
        for label, samples in before.items()
        if label not in after
    }
    return {label: new.pop() if len(new) == 1 else None for label, new in successors.items()}
