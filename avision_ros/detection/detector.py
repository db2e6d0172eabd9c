"""The detector: few-shot instance detection and segmentation in clutter."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from avision_ros.detection.backbone import Backbone
from avision_ros.detection.background import create_background_sample, encode_background
from avision_ros.detection.descriptor import DESCRIPTOR, NEGATIVE
from avision_ros.detection.fovea import ENCODING, load_generic_embeddings
from avision_ros.detection.gallery import Gallery
from avision_ros.detection.inputs import ImageSource, pair_with_boxes, read_source
from avision_ros.detection.interactive import InteractiveSegmenter
from avision_ros.detection.novelty import find_novel_regions
from avision_ros.detection.parallel import map_parallel
from avision_ros.detection.regions import Region
from avision_ros.detection.scoring import Candidate
from avision_ros.detection.search import SearchModel
from avision_ros.detection.segmenter import Segmenter
from avision_ros.detection.settings import DetectorSettings
from avision_ros.detection.subject import locate_subjects
from avision_ros.detection.views import (
    create_sample,
    create_segmented_sample,
    encode_view,
    select_evenly,
)
from avision_ros.errors import UserError
from avision_ros.recognition.boxed_images import Boxes, read_box
from avision_ros.recognition.contents import BACKGROUND, Assignment, Contents, View
from avision_ros.recognition.labels import validate_label
from avision_ros.recognition.library import ObjectLibrary
from avision_ros.recognition.samples import Sample, select_distinct_samples
from avision_ros.recognition.store import Store, acquire_store, is_finite, read_store
from avision_ros.recognition.teach_result import TeachResult
from avision_ros.records import Array, Box, Detection, Image, Point, contains_point
from avision_ros.threads import limit_blas_to_one_thread

_log = logging.getLogger(__name__)

type Images = ImageSource | Iterable[ImageSource]


class Detector(ObjectLibrary[SearchModel]):
    """Detects, segments and labels objects that were taught from a few views.

    An image is a BGR uint8 array (height, width, 3), the path of an image file or a PIL image.
    Boxes are (x, y, width, height) in pixels. One thread may detect while others teach.
    `Detector()` and `load` keep changes in memory until `save`; `open` saves each change at once.

    Parameters
    ----------
    settings : DetectorSettings, optional

    Attributes
    ----------
    top_down_map : ndarray of float32, (rows, columns), or None
        The top-down priority of each patch in the last call of `detect`.

    Raises
    ------
    UserError
        If the networks are neither cached nor downloadable.

    Examples
    --------
    >>> detector = Detector()
    >>> detector.teach("mug", ["mug_front.jpg", "mug_side.jpg"])
    >>> [(detection.label, detection.box) for detection in detector.detect("desk.jpg")]
    """

    _USES_VECTORS = False

    def __init__(self, settings: DetectorSettings | None = None) -> None:
        super().__init__()
        self.settings = settings or DetectorSettings.preset()
        self._backbone, self._segmenter = Backbone(), Segmenter()
        self._interactive = InteractiveSegmenter(self._segmenter)
        self.top_down_map: Array | None = None
        self._generic = load_generic_embeddings(self._backbone)

    @classmethod
    def load(cls, path: Path | str, settings: DetectorSettings | None = None) -> Self:
        """Load an in-memory copy of a store. The file is not modified.

        Crops that have no detector encoding, such as those a Recogniser added, are encoded now.

        Parameters
        ----------
        path : path-like
        settings : DetectorSettings, optional
            Replaces the stored settings.

        Raises
        ------
        UserError
            If `path` is missing, damaged, of a newer format or not a store.
        """
        return cls._from_contents(read_store(path, vectors=False), settings, None)

    @classmethod
    def open(cls, path: Path | str, settings: DetectorSettings | None = None) -> Self:
        """Open or create a store, to which every change is saved until `close`.

        The parameters are those of `load`.

        Raises
        ------
        UserError
            If `path` is not a valid store, is not writable, or has another writer.
        """
        with acquire_store(path) as store:
            return cls._from_contents(store.read(vectors=False), settings, store)

    @limit_blas_to_one_thread()
    def detect(
        self, image: ImageSource, *, exclude: Sequence[Box] = (), novel_count: int | None = None
    ) -> list[Detection]:
        """Detect every instance of every taught object.

        Parameters
        ----------
        image : ndarray, path-like or PIL image
        exclude : sequence of (x, y, width, height), optional
            Boxes that receive no fixation, such as those of objects that are being tracked.
        novel_count : int, optional
            Overrides `settings.novel_count`.

        Returns
        -------
        list of Detection
            Sorted by descending `score`, the probability of the best-matching label. Below
            `settings.threshold`, `label` is None and `nearest` holds that label. Salient objects
            that match nothing follow, with a score of 0. `mask` is bool, (height, width).

        Raises
        ------
        UserError
            If `image` is unreadable or not a uint8 image.
        """
        pixels, search, settings = read_source(image), self._model, self.settings
        if search is None:
            candidates, embedding = list[Candidate](), self._segmenter.encode_frame(pixels)
        else:
            candidates, embedding, self.top_down_map = search.search_frame(
                pixels, settings, exclude
            )
        candidates = [
            c for c in candidates if c.score >= min(settings.min_score, settings.threshold)
        ]
        known = [candidate.region for candidate in candidates] + list(map(Region.from_box, exclude))
        novel_count = settings.novel_count if novel_count is None else novel_count
        novel = find_novel_regions(self._segmenter, embedding, pixels, known, novel_count)
        candidates += [Candidate(region, None, 0.0) for region in novel]
        return [self._create_detection(candidate, pixels) for candidate in candidates]

    @limit_blas_to_one_thread()
    def verify(self, image: ImageSource, box: Box) -> Detection:
        """Segment and classify the object in one box, without searching the image.

        Parameters
        ----------
        image : ndarray, path-like or PIL image
        box : (x, y, width, height)

        Returns
        -------
        Detection
            As from `detect`. Its box is that of the mask.

        Raises
        ------
        UserError
            If `image` is unreadable, or `box` is malformed or outside it.
        """
        pixels, search = read_source(image), self._model
        box = read_box(pixels, box)
        if search is None:
            return self._create_detection(Candidate(Region.from_box(box), None, 0.0), pixels)
        return self._create_detection(search.verify_box(pixels, box), pixels)

    @limit_blas_to_one_thread()
    def segment(
        self,
        image: ImageSource,
        points: Sequence[Point] = (),
        background_points: Sequence[Point] = (),
        box: Box | None = None,
    ) -> Detection:
        """Segment one object, taught or not, from point and box prompts.

        The image embedding is cached, so further calls on the same image are much faster.

        Parameters
        ----------
        image : ndarray, path-like or PIL image
        points, background_points : sequence of (x, y)
            Pixels on the object, and pixels that are not part of it.
        box : (x, y, width, height), optional

        Returns
        -------
        Detection
            With `box` and `mask`, no label and a score of 0.

        Raises
        ------
        UserError
            If there is neither a point nor a box, or one of them is outside the image.
        """
        pixels = read_source(image)
        if not (len(points) or box):
            raise UserError("Give a point on the object, or a box around it.")
        for point in (*points, *background_points):
            if not contains_point(
                (0, 0, pixels.shape[1], pixels.shape[0]), (point[0] + 0.5, point[1] + 0.5)
            ):
                raise UserError(f"The point {list(point)} is outside the image; give its pixels.")
        box = box and read_box(pixels, box)
        region = self._interactive.segment_object(
            pixels, list(points), list(background_points), box
        )
        return Detection(None, 0.0, region.box, region.expand_mask(pixels.shape))

    def teach(self, label: str, images: Images, boxes: Boxes = None) -> TeachResult:
        """Add views to a new or existing object. Only the segmented pixels are learnt.

        Parameters
        ----------
        label : str
        images : image or iterable of images
            If there are more than `settings.max_views`, an evenly spaced subset is used.
        boxes : (x, y, width, height) or iterable of them, optional
            The object's box in each image. Where it is None, the foreground object is located.

        Returns
        -------
        TeachResult
            The counts of added and dropped views, and their ids. `str` gives a message.

        Raises
        ------
        UserError
            If `label` is blank, an image is unreadable or a box is outside its image.
        """
        return self.teach_samples({validate_label(label): self.create_samples(images, boxes)})[0]

    def teach_background(self, images: Images) -> None:
        """Add the regions of images as negatives for all current and future objects.

        Parameters
        ----------
        images : image or iterable of images
            Images that contain no taught object.

        Raises
        ------
        UserError
            If `images` is empty or an image is unreadable.
        """
        pairs = select_evenly(pair_with_boxes(images), self.settings.max_views)
        candidates = [create_background_sample(read_source(source)) for source, _ in pairs]
        if not candidates:
            raise UserError("There are no background images; give at least one.")
        self.teach_samples({}, candidates)

    def forget_background(self) -> None:
        """Remove every image given to `teach_background`."""
        self.remove_views(sample.id for sample in self.backgrounds)

    @limit_blas_to_one_thread()
    def create_samples(self, images: Images, boxes: Boxes = None) -> list[Sample]:
        """Crop the object from each image, as `teach` does, without encoding it.

        Parameters
        ----------
        images : image or iterable of images
            If there are more than `settings.max_views`, an evenly spaced subset is used.
        boxes : (x, y, width, height) or iterable of them, optional
            The object's box in each image, in pixels. Where it is None, the foreground object is
            located.

        Returns
        -------
        list of Sample
            One for each image used, to pass to `encode_sample` or `teach_samples`.

        Raises
        ------
        UserError
            If an image is unreadable, a box is malformed or outside its image, or the numbers of
            boxes and images differ.
        """
        pairs = select_evenly(pair_with_boxes(images, boxes), self.settings.max_views)
        unboxed = [source for source, box in pairs if box is None]
        subjects = locate_subjects(self._backbone, self._segmenter, unboxed)
        loaded = ((read_source(source), box) for source, box in pairs)  # One in memory at a time.
        return [
            create_segmented_sample(image, next(subjects))
            if box is None
            else create_sample(image, read_box(image, box))
            for image, box in loaded
        ]

    @limit_blas_to_one_thread()
    def encode_sample(self, sample: Sample) -> Sample:
        """Return `sample` with its mask and descriptor. Thread-safe; the slowest teaching step."""
        return sample if sample.descriptor else encode_view(self._backbone, self._segmenter, sample)

    @classmethod
    def _from_contents(
        cls, contents: Contents, settings: DetectorSettings | None, store: Store | None
    ) -> Self:
        detector = cls(
            settings or DetectorSettings.from_values(contents.metadata.get("detector", {}))
        )
        if contents.metadata.get("detector_encoding") != ENCODING:
            views = {
                view_id: View(assignment, replace(sample, descriptor=None))
                for view_id, (assignment, sample) in contents.views.items()
            }
            contents = replace(contents, views=views)
        if stale := [Assignment(k) for k, old in contents.objects.items() if _select_pending(old)]:
            hint = "" if store else " Detector.open or 'avision train explore' saves the result."
            _log.warning("Encoding the stored crops of %d objects.%s", len(stale), hint)
        others = [key for key in contents.groups if key == BACKGROUND or key.is_negative]
        detector._adopt_contents(contents, store, [*stale, *others])
        return detector

    def _filter_samples(
        self, candidates: Sequence[Sample], known: Sequence[Sample]
    ) -> tuple[list[Sample], int, int]:
        new = select_distinct_samples(candidates, known) if self.settings.screen else candidates
        return select_evenly(new, self.settings.max_views), 0, len(candidates) - len(new)

    def _encode_samples(self, assignment: Assignment, samples: Sequence[Sample]) -> list[Sample]:
        """Encode up to `max_views` of the pending samples, and mark the rest as not used."""
        if assignment == BACKGROUND:
            return [
                sample
                if _has_valid_descriptor(sample, NEGATIVE.itemsize)
                else encode_background(self._backbone, self._segmenter, sample)
                for sample in samples
            ]
        pending = _select_pending(samples)
        encoded = {sample: replace(sample, descriptor=b"") for sample in pending}
        selected = select_evenly(pending, self.settings.max_views)
        cleared = [encoded[sample] for sample in selected]
        encoded |= zip(selected, map_parallel(self.encode_sample, cleared), strict=True)
        return [encoded.get(sample, sample) for sample in samples]

    def _get_embedding(self, sample: Sample) -> Array | None:
        if not sample.descriptor:
            return None
        return np.frombuffer(sample.descriptor, DESCRIPTOR)["fovea"][0, 0]

    def _fit_model(self, contents: Contents) -> SearchModel:
        gallery = Gallery(contents.objects, contents.backgrounds, self._generic, contents.negatives)
        return SearchModel(self._backbone, self._segmenter, gallery)

    def _create_metadata(self) -> dict[str, Any]:
        settings = self.settings.model_dump(exclude_defaults=True)
        return {**self._contents.metadata, "detector_encoding": ENCODING, "detector": settings}

    def _create_detection(self, candidate: Candidate, image: Image) -> Detection:
        region, is_named = candidate.region, candidate.score >= self.settings.threshold
        label, nearest = (candidate.label, None) if is_named else (None, candidate.label)
        mask = region.expand_mask(image.shape)
        return Detection(label, candidate.score, region.box, mask, nearest)


def _select_pending(samples: Sequence[Sample]) -> list[Sample]:
    """Return one object's samples that lack a valid descriptor, or all if none is in use."""
    valid = {s for s in samples if _has_valid_descriptor(s, DESCRIPTOR.itemsize, max_count=1)}
    has_views = any(sample.descriptor for sample in valid)
    return [sample for sample in samples if sample not in valid or not has_views]


def _has_valid_descriptor(sample: Sample, item_size: int, max_count: float = np.inf) -> bool:
    """Return whether the descriptor is at most `max_count` whole records of finite numbers."""
    if sample.descriptor is None:
        return False
    count, remainder = divmod(len(sample.descriptor), item_size)
    is_whole = not remainder and count <= max_count
    return is_whole and is_finite(np.frombuffer(sample.descriptor, "<f2"))
