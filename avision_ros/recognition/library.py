"""The operations that the recogniser and the detector share: teach, correct, reject and remove."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from avision_ros.errors import UserError
from avision_ros.recognition.attribution import find_taught_views
from avision_ros.recognition.contents import BACKGROUND, Assignment, Objects
from avision_ros.recognition.edit import Edit
from avision_ros.recognition.labels import resolve_label, validate_label
from avision_ros.recognition.samples import Sample, select_original_views
from avision_ros.recognition.teach_result import TeachResult, format_labels, format_views
from avision_ros.recognition.versioned_library import VersionedLibrary
from avision_ros.records import Array
from avision_ros.visualization.progress import show_progress


class ObjectLibrary[Model](VersionedLibrary[Model]):
    """Adds, relabels and removes the views of objects. Each call is one undoable change."""

    @abstractmethod
    def create_samples(self, images: Any, boxes: Any = None) -> list[Sample]:
        """Crop the object from each image, without encoding it."""

    def teach_samples(
        self,
        samples: Mapping[str, Sequence[Sample]],
        backgrounds: Sequence[Sample] = (),
        is_data_set: bool = False,
    ) -> list[TeachResult]:
        """Teach several objects as one change, each in its own session.

        Parameters
        ----------
        samples : mapping of str to sequence of Sample
            By label.
        backgrounds : sequence of Sample
            Whole images that contain no taught object.
        is_data_set : bool
            If True, a label's samples may show several physical objects, and get no session.

        Returns
        -------
        list of TeachResult
            One for each label.

        Raises
        ------
        UserError
            If a label is blank or has no samples.
        """
        with self._lock:
            edit, results = Edit(self._contents), []
            for name, candidates in show_progress(samples.items(), "Teaching"):
                label = validate_label(name)
                new, result = self._select_new_samples(label, candidates)
                results.append(self._add_views(edit, result, new, has_session=not is_data_set))
            # Compare files, because a small new object does not change the thumbnail.
            known = {sample.file for sample in self.backgrounds} if backgrounds else set()
            unique = {s.file: s for s in backgrounds if s.file not in known}
            edit.add_views(BACKGROUND, unique.values())
            labels = tuple(result.label for result in results if result.kept)
            self._commit(edit, f"Taught {format_labels(labels) or 'the background'}")
        return results

    def add_data_set(self, objects: Objects, negatives: Objects) -> None:
        """Add already filtered views and negatives as one change, with no session.

        Parameters
        ----------
        objects, negatives : mapping of str to sequence of Sample
            The views and the negative samples of each label.

        Raises
        ------
        UserError
            If a label is invalid.
        """
        with self._lock:
            edit = Edit(self._contents)
            for is_negative, groups in ((False, objects), (True, negatives)):
                for label, samples in groups.items():
                    edit.add_views(Assignment(validate_label(label), is_negative), samples)
            self._commit(edit, f"Taught {format_labels(tuple(objects))}")

    def correct(
        self, label: str, images: Any, boxes: Any = None, sessions: Collection[int] = ()
    ) -> TeachResult:
        """Assign the correct label to a misclassified object.

        If this physical object was taught under another label, those sessions move to `label`, as
        if they had been taught under it. Otherwise `images` are taught, and no other object
        changes.

        Parameters
        ----------
        label : str
        images, boxes
            As for `teach`.
        sessions : collection of int
            The sessions known to show this physical object. If empty, a session moves only if one
            of its views registers with `images` over the whole object.

        Returns
        -------
        TeachResult

        Raises
        ------
        UserError
            If `label` is blank, or there is neither a session to move nor an image.
        """
        return self.correct_samples(label, lambda: self.create_samples(images, boxes), sessions)

    def correct_samples(
        self,
        label: str,
        get_samples: Callable[[], Sequence[Sample]],
        sessions: Collection[int] = (),
    ) -> TeachResult:
        """Do the same as `correct`, with samples in place of an image.

        Parameters
        ----------
        label : str
            The correct label.
        get_samples : callable
            Returns the samples of the mislabelled object. It is called only if `sessions` contain
            no view of another label.
        sessions : collection of int, optional
            The ids of the teaching sessions to relabel.

        Returns
        -------
        TeachResult
        """
        label = validate_label(label)
        with self._lock:
            edit, known = Edit(self._contents), self.objects.get(label, [])
            others = [s for name, kept in self.objects.items() if name != label for s in kept]
            moved = [sample for sample in others if sample.session in sessions]
            result, new = TeachResult(label, 0), list[Sample]()
            if not moved:
                queries, blurred_count, duplicate_count = self._encode_queries(
                    get_samples(), "There is no answer to correct"
                )
                moved, has_session = find_taught_views(queries, others, self._get_embedding)
                if not has_session:
                    files = {sample.file for sample in (*known, *moved)}
                    new = [sample for sample in queries if sample.file not in files]
                    # For a recogniser, a correction is at least a third of its object.
                    new = [replace(s, weight=max(1.0, len(known) / (2 * len(new)))) for s in new]
                    result = TeachResult(label, len(new), blurred_count, duplicate_count)
                    self._remove_contradicted_negatives(edit, label, queries)
            result = self._move_views(edit, result, moved)
            result = self._add_views(edit, result, new) if new else result
            source = f"{format_labels(result.moved_from)} " if moved else "an object "
            self._commit(edit, f"Corrected {source}to '{label}'")
        return result

    def reject(
        self, label: str, images: Any, boxes: Any = None, sessions: Collection[int] = ()
    ) -> str:
        """Store the object in `images` as a negative of `label`. Other labels are not affected.

        The sessions that taught this physical object as `label` are removed.

        Parameters
        ----------
        label : str
        images, boxes, sessions
            As for `correct`.

        Returns
        -------
        str
            A message for the user.

        Raises
        ------
        UserError
            If `label` is not taught, or there is no image.
        """
        with self._lock:
            label, edit = self._resolve_label(label), Edit(self._contents)
            candidates, label_samples = self.create_samples(images, boxes), self.objects[label]
            queries, *_ = self._encode_queries(candidates, "There is no answer to reject")
            mislabelled = [sample for sample in label_samples if sample.session in sessions]
            mislabelled = (
                mislabelled or find_taught_views(queries, label_samples, self._get_embedding)[0]
            )
            edit.remove_views(mislabelled)
            if len(mislabelled) < len(label_samples):
                edit.add_views(
                    Assignment(label, is_negative=True), queries, edit.allocate_session()
                )
            self._commit(edit, f"Rejected an object as '{label}'")
        reply = f"Learnt that this is not '{label}'."
        if len(mislabelled) == len(label_samples):
            return f"{reply} Forgot '{label}', which had no other views."
        removed_count = len(select_original_views(mislabelled))
        return f"{reply} Removed {format_views(removed_count)} of it." if removed_count else reply

    def forget(self, *labels: str) -> None:
        """Remove objects, with their views and negatives.

        Parameters
        ----------
        *labels : str

        Raises
        ------
        UserError
            If one of `labels` is not taught.
        """
        with self._lock:
            edit = Edit(self._contents)
            names = tuple(dict.fromkeys(map(self._resolve_label, labels)))
            edit.remove_views(sample for name in names for sample in self.objects[name])
            self._commit(edit, f"Forgot {format_labels(names)}")

    def rename(self, label: str, new_label: str) -> None:
        """Change the label of an object.

        Parameters
        ----------
        label, new_label : str

        Raises
        ------
        UserError
            If `label` is not taught, or `new_label` is blank or already taught.
        """
        with self._lock:
            edit = Edit(self._contents)
            old, new = self._resolve_label(label), validate_label(new_label)
            if new != old and new in self.objects:
                raise UserError(f"'{new}' is already taught; forget it or choose another name.")
            edit.assign_views(Assignment(new), self.objects[old])
            edit.assign_views(Assignment(new, is_negative=True), self.negatives.get(old, ()))
            self._commit(edit, f"Renamed '{old}' to '{new}'")

    def list_views(self, label: str) -> list[Sample]:
        """List the views that an object was taught from, without their augmented copies.

        Parameters
        ----------
        label : str

        Returns
        -------
        list of Sample
            Each has an `id`, a `session` and `crop()`, which returns the BGR image.

        Raises
        ------
        UserError
            If `label` is not taught.
        """
        with self._lock:
            return select_original_views(self.objects[self._resolve_label(label)])

    def remove_views(self, ids: Iterable[int]) -> str:
        """Remove views, and their augmented copies. An object with no view left is forgotten.

        Parameters
        ----------
        ids : iterable of int
            From `list_views` or `TeachResult.views`.

        Returns
        -------
        str
            A message for the user.

        Raises
        ------
        UserError
            If one of `ids` is not a view.
        """
        with self._lock:
            edit, views, view_ids = Edit(self._contents), self._contents.views, dict.fromkeys(ids)
            for view_id in view_ids:
                if view_id not in views or views[view_id].sample.source_digest:
                    raise UserError(f"There is no view {view_id}; list the object's views again.")
            edit.remove_views(views[view_id].sample for view_id in view_ids)
            labels = tuple(dict.fromkeys(views[view_id].assignment.label for view_id in view_ids))
            owners = format_labels(tuple(filter(None, labels))) or "the background"
            description = f"Removed {format_views(len(view_ids))} of {owners}"
            self._commit(edit, description)
        return f"{description}."

    @abstractmethod
    def _filter_samples(
        self, candidates: Sequence[Sample], known: Sequence[Sample]
    ) -> tuple[list[Sample], int, int]:
        """Return the samples to teach, and the numbers of blurred and of duplicate ones."""

    @abstractmethod
    def _get_embedding(self, sample: Sample) -> Array | None:
        """Return the feature vector of `sample`, or None if it is not encoded."""

    def _select_new_samples(
        self, label: str, candidates: Sequence[Sample]
    ) -> tuple[list[Sample], TeachResult]:
        """Filter `candidates`. An augmented copy is kept only if its original is."""
        originals, known = select_original_views(candidates), self.objects.get(label, [])
        if not originals:
            raise UserError(f"There are no images of '{label}'; give at least one.")
        new, blurred_count, duplicate_count = self._filter_samples(originals, known)
        result = TeachResult(label, len(new), blurred_count, duplicate_count)
        if len(originals) < len(candidates):
            digests = {sample.digest for sample in new}
            accepted, _, _ = self._filter_samples(candidates, known)
            new += [sample for sample in accepted if sample.source_digest in digests]
        return new, result

    def _encode_queries(
        self, candidates: Sequence[Sample], problem: str
    ) -> tuple[list[Sample], int, int]:
        if not candidates:
            raise UserError(f"{problem}; show the object first.")
        queries, blurred_count, duplicate_count = self._filter_samples(candidates, [])
        return self._encode_samples(Assignment("query"), queries), blurred_count, duplicate_count

    def _add_views(
        self, edit: Edit, result: TeachResult, samples: Sequence[Sample], has_session: bool = True
    ) -> TeachResult:
        if not samples:
            return result
        assignment = Assignment(result.label)
        samples = self._encode_samples(assignment, samples)
        session = edit.allocate_session() if has_session else None
        added = edit.add_views(assignment, samples, session)
        view_ids = tuple(sample.id for sample in select_original_views(added))
        self._remove_contradicted_negatives(edit, result.label, samples)
        return replace(result, session=session, views=result.views + view_ids)

    def _move_views(self, edit: Edit, result: TeachResult, moved: Sequence[Sample]) -> TeachResult:
        """Assign `moved` to `result.label`, except the duplicates that teaching would drop."""
        if not moved:
            return result
        known = self.objects.get(result.label, [])
        kept = [s for s in moved if not self._is_duplicate(s, [k for k in known if k.id < s.id])]
        edit.remove_views(moved)
        edit.assign_views(Assignment(result.label), kept)
        self._remove_contradicted_negatives(edit, result.label, moved)
        sources = tuple(dict.fromkeys(self._contents.views[s.id].assignment.label for s in moved))
        return replace(
            result,
            forgotten=tuple(name for name in sources if set(self.objects[name]) <= set(moved)),
            session=max((sample.session for sample in kept if sample.session), default=None),
            views=tuple(sample.id for sample in select_original_views(kept)),
            moved=len(select_original_views(moved)),
            moved_from=sources,
        )

    def _is_duplicate(self, sample: Sample, known: Sequence[Sample]) -> bool:
        return not self._filter_samples([sample], known)[0]

    def _remove_contradicted_negatives(
        self, edit: Edit, label: str, samples: Sequence[Sample]
    ) -> None:
        """Remove the negatives of `label` that show the same physical object as `samples`."""
        if negatives := self.negatives.get(label):
            encoded = self._encode_samples(Assignment(label), samples)  # Moved views may be unused.
            queries = [sample for sample in encoded if self._get_embedding(sample) is not None]
            edit.remove_views(find_taught_views(queries, negatives, self._get_embedding)[0])

    def _resolve_label(self, label: str) -> str:
        return resolve_label(label, self.objects)
