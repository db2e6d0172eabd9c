"""Builds one change to a library: the views that it adds, reassigns and removes."""

import time
from collections.abc import Iterable
from dataclasses import replace

from avision_ros.recognition.contents import Assignment, Change, Contents, View, apply_updates
from avision_ros.recognition.samples import Sample, select_original_views


class Edit:
    """A pending change of `contents`, which is not modified.

    Attributes
    ----------
    updates : dict
        The new value of each affected view by id, or None if it is removed.
    """

    def __init__(self, contents: Contents) -> None:
        self.updates: dict[int, View | None] = {}
        self._contents = contents
        self._next_id = contents.next_id
        # Sessions and changes share one counter; a change's first session has the change's id.
        self._next_session = contents.next_change_id

    def allocate_session(self) -> int:
        """Return a session id that this library has never used."""
        self._next_session += 1
        return self._next_session - 1

    def add_views(
        self, assignment: Assignment, samples: Iterable[Sample], session: int | None = None
    ) -> list[Sample]:
        """Add `samples` as new views, and return them with their `id` and `session`."""
        added = []
        for sample in samples:
            numbered = replace(sample, id=self._next_id, session=session)
            self.updates[numbered.id] = View(assignment, numbered)
            self._next_id += 1
            added.append(numbered)
        return added

    def assign_views(self, assignment: Assignment, samples: Iterable[Sample]) -> None:
        """Give `assignment` to existing or removed views."""
        self.updates |= {sample.id: View(assignment, sample) for sample in samples}

    def remove_views(self, samples: Iterable[Sample]) -> None:
        """Remove existing views."""
        self.updates |= dict.fromkeys(sample.id for sample in samples)

    def find_affected_assignments(self) -> set[Assignment]:
        """Return the old and new assignments of the updated views."""
        views = (*map(self._contents.views.get, self.updates), *self.updates.values())
        return {view.assignment for view in views if view}

    def remove_orphaned_copies(self) -> None:
        """Remove each augmented copy whose original no longer has the same assignment."""
        affected = self.find_affected_assignments()
        for assignment, samples in self.create_contents(None).groups.items():
            if assignment in affected and any(sample.source_digest for sample in samples):
                sources = {None, *(sample.digest for sample in select_original_views(samples))}
                self.remove_views(s for s in samples if s.source_digest not in sources)

    def remove_orphaned_negatives(self) -> None:
        """Remove the negatives of each label that has no view left: the label may be reused."""
        views = apply_updates(self._contents.views, self.updates)
        assignments = {view.assignment for view in views.values()}
        for (label, is_negative), sample in views.values():
            if is_negative and Assignment(label) not in assignments:
                self.updates[sample.id] = None

    def replace_views(self, source: Contents) -> None:
        """Replace all views with those of `source`, reusing the rows that have the same crop.

        New views and sessions keep the ids of `source`, offset past those already used.
        """
        stored: dict[bytes, list[Sample]] = {}
        for _, sample in self._contents.views.values():
            stored.setdefault(sample.digest, []).append(sample)
            self.updates[sample.id] = None
        new_views = []
        for _, (assignment, sample) in sorted(source.views.items()):
            if matches := stored.get(sample.digest):
                match = matches.pop(0)
                self.assign_views(assignment, [replace(sample, id=match.id, session=match.session)])
            else:
                new_views.append(View(assignment, sample))
        first_id = min((sample.id for _, sample in new_views), default=source.next_id)
        sessions = (sample.session for _, sample in new_views if sample.session)
        id_offset = max(self._next_id - first_id, 0)
        session_offset = max(self._next_session - min(sessions, default=source.next_change_id), 0)
        for assignment, sample in new_views:
            session = sample.session and sample.session + session_offset
            shifted = replace(sample, id=sample.id + id_offset, session=session)
            self.assign_views(assignment, [shifted])
        self._next_id = source.next_id + id_offset
        self._next_session = source.next_change_id + session_offset

    def create_contents(self, description: str | None) -> Contents:
        """Return the new state. If an assignment changes, `description` is added to the history."""
        old, history, next_change_id = self._contents, self._contents.history, self._next_session
        previous = {
            view_id: before
            for view_id, view in self.updates.items()
            if (before := _get_assignment(old.views.get(view_id))) != _get_assignment(view)
        }
        if previous and description:
            history = [*history, Change(old.next_change_id, time.time(), description, previous)]
            next_change_id = max(next_change_id, old.next_change_id + 1)
        views = apply_updates(old.views, self.updates)
        return Contents(old.metadata, views, history, self._next_id, next_change_id)


def _get_assignment(view: View | None) -> Assignment | None:
    return view.assignment if view else None
