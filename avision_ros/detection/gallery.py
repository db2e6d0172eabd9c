"""The taught views as matrices, and their similarity to patches, colours and foveal embeddings."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from avision_ros.detection.backbone import FEATURE_SIZE
from avision_ros.detection.colour import HISTOGRAM_SIZE, marginalize_brightness
from avision_ros.detection.descriptor import AUGMENTATIONS, DESCRIPTOR, NEGATIVE
from avision_ros.detection.discriminant import PairwiseDiscriminants
from avision_ros.detection.fovea import EMBEDDING_COUNT, EMBEDDING_NAMES
from avision_ros.detection.weights import Evidence
from avision_ros.detection.whitening import compute_whitening, normalize_rows
from avision_ros.recognition.contents import Objects
from avision_ros.recognition.samples import Sample
from avision_ros.records import Array
from avision_ros.threads import limit_blas_to_one_thread

_SHRINKAGE = 3.0  # Of the within-object covariance towards the identity, in mean eigenvalues.
_MAX_COUNTED_VIEWS = 8  # The closest of more views is closer by chance; this bounds the correction.
_MAX_COVARIANCE_OBJECTS = 64  # More change the estimate little.


class Gallery:
    """An immutable index of the encoded samples of at least one object.

    Attributes
    ----------
    labels : list of str
    prototypes : ndarray, (2, views, FEATURE_SIZE)
        Each view's peripheral prototypes.
    histograms : ndarray, (objects, HISTOGRAM_SIZE)
        Each object's mean colour histogram.
    """

    @limit_blas_to_one_thread()
    def __init__(
        self, objects: Objects, backgrounds: Sequence[Sample], generic: Array, negatives: Objects
    ) -> None:
        self.labels = list(objects)
        counts = [
            sum(bool(sample.descriptor) for sample in samples) for samples in objects.values()
        ]
        self._view_counts = np.array(counts)
        self._starts = np.cumsum(counts) - counts
        self._mean = generic.mean(axis=0)
        first_objects = islice(objects.values(), _MAX_COVARIANCE_OBJECTS)
        self._whitening = _fit_whitening(
            [_read_views(samples)["fovea"] for samples in first_objects]
        )

        # Filled one object at a time, so that the descriptors are never all copied at once.
        view_count, pose_count = sum(counts), len(AUGMENTATIONS)
        self.prototypes = np.empty((2, view_count, FEATURE_SIZE), np.float32)
        self.histograms = np.empty((len(counts), HISTOGRAM_SIZE), np.float32)
        self._colours = np.empty((view_count, HISTOGRAM_SIZE), np.float32)
        shape = (EMBEDDING_COUNT, view_count * pose_count, FEATURE_SIZE)
        self._embeddings, chromas = np.empty(shape, np.float32), []
        for index, views in enumerate(map(_read_views, objects.values())):
            start, stop = self._starts[index], self._starts[index] + len(views)
            self.prototypes[:, start:stop] = views["periphery"].swapaxes(0, 1)
            self._colours[start:stop] = views["colour"]
            histograms = self._colours[start:stop] ** 2
            self.histograms[index] = histograms.mean(axis=0)
            chromas.append(np.sqrt(marginalize_brightness(histograms)))
            rows = slice(start * pose_count, stop * pose_count)
            self._embeddings[:, rows] = self._project_embeddings(views["fovea"])
        self._chromas = np.concatenate(chromas)
        self._discriminants = PairwiseDiscriminants(
            np.split(self._embeddings, self._starts[1:] * pose_count, axis=1)
        )
        regions = np.frombuffer(b"".join(s.descriptor or b"" for s in backgrounds), NEGATIVE)
        self._negative_embeddings = self._project_embeddings(regions["fovea"])
        self._negative_chromas = np.sqrt(
            marginalize_brightness(regions["colour"].astype(np.float32) ** 2)
        )
        self._rejected_embeddings = {
            self.labels.index(label): self._project_embeddings(views["fovea"])
            for label, samples in negatives.items()
            if label in objects and len(views := _read_views(samples))
        }

    def reduce_views(self, similarities: Array) -> Array:
        """Reduce the last axis from views to objects, by the best view."""
        return np.maximum.reduceat(similarities, self._starts, axis=-1)

    def match_colours(self, histograms: Array) -> Array:
        """Return the Bhattacharyya coefficient (regions, objects) with each closest view."""
        return self.reduce_views(np.sqrt(histograms) @ self._colours.T)

    @limit_blas_to_one_thread()
    def match_regions(self, embeddings: Array, histograms: Array) -> tuple[Evidence, Evidence]:
        """Compare regions' foveal `embeddings` by whitened cosine, and their colour `histograms`.

        Returns
        -------
        objects : dict of ndarray, (regions, objects)
            Each similarity to each object's closest view. "rejection" is the margin, if any, by
            which a view that was taught as not that object is closer.
        background : dict of ndarray, (regions, negatives)
            Each similarity to each region of the taught backgrounds.
        """
        projected = self._project_embeddings(embeddings)
        similarities = projected @ self._embeddings.swapaxes(1, 2)
        closest = np.maximum.reduceat(similarities, self._starts * len(AUGMENTATIONS), axis=2)
        objects = dict(zip(EMBEDDING_NAMES, closest, strict=True))
        objects["rejection"] = np.zeros(closest.shape[1:])
        for index, rejected in self._rejected_embeddings.items():
            margins = (projected @ rejected.swapaxes(1, 2)).max(axis=2) - closest[:, :, index]
            objects["rejection"][:, index] = margins.sum(axis=0).clip(0)
        objects["colour"] = self.match_colours(histograms)
        chromas = np.sqrt(marginalize_brightness(histograms))
        objects["chroma"] = self.reduce_views(chromas @ self._chromas.T)
        objects["log_views"] = np.log(np.minimum(self._view_counts, _MAX_COUNTED_VIEWS))[None]
        negatives = projected @ self._negative_embeddings.swapaxes(1, 2)
        background = dict(zip(EMBEDDING_NAMES, negatives, strict=True))
        return objects, background | {"chroma": chromas @ self._negative_chromas.T}

    @limit_blas_to_one_thread()
    def score_competitors(self, embeddings: Array, logits: Array) -> Array:
        """Apply `PairwiseDiscriminants.score_competitors` to regions' foveal `embeddings`."""
        return self._discriminants.score_competitors(self._project_embeddings(embeddings), logits)

    def _project_embeddings(self, embeddings: Array) -> Array:
        """Centre, whiten and normalise to (EMBEDDING_COUNT, count, FEATURE_SIZE)."""
        centred = embeddings.reshape(-1, EMBEDDING_COUNT, FEATURE_SIZE) - self._mean
        return normalize_rows(centred.swapaxes(0, 1) @ self._whitening)


def _read_views(samples: Sequence[Sample]) -> Array:
    return np.frombuffer(b"".join(sample.descriptor or b"" for sample in samples), DESCRIPTOR)


def _fit_whitening(objects: Sequence[Array]) -> Array:
    """Suppress the directions in which one object's views and augmentations differ."""
    rows = [
        views.reshape(-1, EMBEDDING_COUNT, FEATURE_SIZE).astype(np.float32) for views in objects
    ]
    deviations = np.concatenate([views - views.mean(axis=0) for views in rows])
    return compute_whitening(deviations.swapaxes(0, 1), _SHRINKAGE)
