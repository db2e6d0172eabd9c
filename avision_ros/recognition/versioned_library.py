"""The transactions, undo history and persistence of an object library."""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

from avision_ros.errors import UserError
from avision_ros.io.model_files import back_up_model
from avision_ros.recognition.contents import Assignment, Change, Contents, Objects
from avision_ros.recognition.edit import Edit
from avision_ros.recognition.samples import Sample, select_original_views
from avision_ros.recognition.store import Store
from avision_ros.recognition.teach_result import format_views
from avision_ros.visualization.progress import show_progress


class VersionedLibrary[Model](ABC):
    """Labelled views, in memory or backed by a store, and the model that is fitted to them.

    Each change is atomic: a call that raises changes nothing. Every change can be undone until
    `purge`. An open store persists the history; a copy from `load` starts with an empty one.
    """

    _USES_VECTORS: ClassVar[bool]

    def __init__(self) -> None:
        self._contents = Contents()
        self._model: Model | None = None
        self._store: Store | None = None
        self._removed: dict[int, Sample] = {}  # By id; empty while the store holds them.
        self._lock = threading.RLock()

    @property
    def labels(self) -> list[str]:
        """The labels of the taught objects, in the order in which they were taught."""
        return list(self.objects)

    @property
    def objects(self) -> Objects:
        """The samples of each label, including augmented copies. Replaced on each change."""
        return self._contents.objects

    @property
    def negatives(self) -> Objects:
        """The views that were given to `reject`, by label."""
        return self._contents.negatives

    @property
    def backgrounds(self) -> Sequence[Sample]:
        """The images without taught objects."""
        return self._contents.backgrounds

    @property
    def history(self) -> list[Change]:
        """The changes that can be undone, the newest first."""
        return list(reversed(self._contents.history))

    def mirror_library(self, source: "VersionedLibrary[Any]") -> None:
        """Replace all views with those of `source`, a library of the same store. Clears the
        history.
        """
        with self._lock:
            edit, own_views = Edit(self._contents), self._contents.views
            views = source._contents.views
            edit.remove_views(
                view.sample for view_id, view in own_views.items() if view_id not in views
            )
            for view_id, (assignment, sample) in views.items():
                if view_id not in own_views:
                    edit.assign_views(assignment, [replace(sample, descriptor=None)])
                elif own_views[view_id].assignment != assignment:
                    edit.assign_views(assignment, [own_views[view_id].sample])
            self._commit(edit, None)
            self._clear_history()

    def create_copy(self) -> Self:
        """Return a copy that shares the networks but has no store or history. Not thread-safe."""
        with self._lock:
            duplicate = copy.copy(self)
        duplicate._store = None
        duplicate._clear_history()
        return duplicate

    def undo(self, change_id: int | None = None) -> str:
        """Revert the newest change in `history`.

        Parameters
        ----------
        change_id : int, optional
            The id that the newest change must have, so that no other change is reverted.

        Returns
        -------
        str
            A message for the user.

        Raises
        ------
        UserError
            If `history` is empty, or its newest change is not `change_id`.
        """
        with self._lock:
            if not self._contents.history:
                note = "" if self._store else " Only `open` reads the history of a store."
                raise UserError(f"There is nothing to undo.{note}")
            *history, change = self._contents.history
            if change_id not in (None, change.id):
                raise UserError(f"Nothing was undone; the last change is: {change.description}.")
            edit, views = Edit(replace(self._contents, history=history)), self._contents.views
            removed = self._removed
            if self._store:
                missing = [i for i, old in change.previous.items() if old and i not in views]
                removed = self._store.read_samples(missing, self._USES_VECTORS)
            for view_id, assignment in change.previous.items():
                sample = views[view_id].sample if view_id in views else removed[view_id]
                if assignment:
                    edit.assign_views(assignment, [sample])
                else:
                    edit.remove_views([sample])
            self._commit(edit, None)
        return f"Undone: {change.description}."

    def purge(self) -> str:
        """Permanently erase the removed views and the history, and return a message."""
        with self._lock:
            removed = select_original_views(self._removed.values())
            view_count = self._store.purge() if self._store else len(removed)
            self._clear_history()
        return f"Deleted {format_views(view_count, 'removed ')} and the history for good."

    def save(self, path: Path | str) -> None:
        """Write all views and settings to a store.

        Parameters
        ----------
        path : path-like
            A new file or an existing store. In an existing store, the save is one change that
            `undo` reverts; if it removes or relabels a view, the old file is also kept as
            `<path>.previous`.

        Raises
        ------
        UserError
            If `path` is another kind of file, is not writable, or has another writer.
        """
        with self._lock:
            contents = replace(self._contents, metadata=self._create_metadata())
            if self._store is not None and self._store.path == Path(path).expanduser().resolve():
                self._store.write(contents, {})  # The settings may have changed.
                return
            with closing(Store(path)) as store:
                stored = store.read(vectors=False)
                edit = Edit(replace(stored, metadata=contents.metadata))
                edit.replace_views(contents)
                saved = edit.create_contents("Saved another library over this one")
                if any(
                    i not in saved.views or saved.views[i].assignment != view.assignment
                    for i, view in stored.views.items()
                ):
                    back_up_model(store.path)
                store.write(saved, edit.updates)

    def close(self) -> None:
        """Release the store to other writers and clear `history`. Later changes stay in memory."""
        with self._lock:
            if self._store is not None:
                self._store.close()
                self._clear_history()
            self._store = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _create_metadata(self) -> dict[str, Any]:
        """Return the store's `about` record: the settings and the encoding's version."""

    @abstractmethod
    def _encode_samples(self, assignment: Assignment, samples: Sequence[Sample]) -> list[Sample]:
        """Return all the samples of one assignment, replacing those that need encoding."""

    @abstractmethod
    def _fit_model(self, contents: Contents) -> Model:
        """Fit to `contents`, which has at least one object."""

    def _adopt_contents(
        self, contents: Contents, store: Store | None, pending: Iterable[Assignment]
    ) -> None:
        """Start from `contents`, encode the `pending` groups, and save the result to `store`."""
        self._contents, self._store = contents, store
        if store is None:
            self._clear_history()
        self._commit(Edit(self._contents), None, pending)

    def _commit(
        self, edit: Edit, description: str | None, assignments: Iterable[Assignment] = ()
    ) -> None:
        """Encode the groups in `edit` and `assignments`, fit, save, and publish the new state."""
        old = self._contents
        edit.remove_orphaned_copies()
        edit.remove_orphaned_negatives()
        affected = edit.find_affected_assignments() | {*assignments}
        edited = edit.create_contents(None).groups if affected else {}
        groups = [item for item in edited.items() if item[0] in affected]
        for assignment, samples in show_progress(groups, "Encoding"):
            pairs = zip(self._encode_samples(assignment, samples), samples, strict=True)
            edit.assign_views(assignment, (new for new, given in pairs if new is not given))
        contents = replace(edit.create_contents(description), metadata=self._create_metadata())
        model = self._fit_model(contents) if contents.objects else None
        if self._store is not None:
            self._store.write(contents, edit.updates)
        else:
            self._removed = {i: s for i, s in self._removed.items() if i not in contents.views}
            self._removed |= {i: v.sample for i, v in old.views.items() if i not in contents.views}
        self._model, self._contents = model, contents

    def _clear_history(self) -> None:
        self._contents, self._removed = replace(self._contents, history=()), {}
