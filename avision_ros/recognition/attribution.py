"""Finds the stored views that show the same physical object as a set of query views."""

from collections.abc import Callable, Sequence

import numpy as np

from avision_ros.recognition.registration import is_same_object
from avision_ros.recognition.samples import Sample
from avision_ros.records import Array

type EmbeddingGetter = Callable[[Sample], Array | None]

_MAX_QUERY_COUNT = 3
_MAX_CANDIDATE_COUNT = 8  # Failed registrations after which the search for one query stops.
_MAX_SESSION_SIZE = 100  # A larger session is assumed to show several physical objects.
_MIN_COMPARED_COUNT = 3
_MAX_GAP_RATIO = 1.5


def find_taught_views(
    queries: Sequence[Sample], stored: Sequence[Sample], get_embedding: EmbeddingGetter
) -> tuple[list[Sample], bool]:
    """Select the samples of `stored` that show the physical object in `queries`.

    A sample is selected if it registers with a query. The rest of its session is selected with it,
    unless it is an outlier in that session, such as one mislabelled image.

    Parameters
    ----------
    queries : sequence of Sample
        Encoded samples of one physical object.
    stored : sequence of Sample
        The samples to search.
    get_embedding : callable
        Returns a sample's feature vector, or None if it is not encoded.

    Returns
    -------
    views : list of Sample
        In the order of `stored`.
    has_session : bool
        Whether `views` includes a whole session.
    """
    embeddings = {s: _normalise_embedding(e) for s in stored if (e := get_embedding(s)) is not None}
    sessions: dict[int | None, list[Sample]] = {}
    for sample in stored:
        sessions.setdefault(sample.session, []).append(sample)
    selected, has_session = set[Sample](), False
    for query in queries[:: -(-len(queries) // _MAX_QUERY_COUNT)]:
        vector = get_embedding(query)
        assert vector is not None
        vector, miss_count = _normalise_embedding(vector), 0
        for candidate in sorted(embeddings, key=lambda sample: -embeddings[sample] @ vector):
            if miss_count == _MAX_CANDIDATE_COUNT:
                break
            if candidate in selected:
                continue
            if not is_same_object(candidate, query):
                miss_count += 1
                continue
            selected.add(candidate)
            session = sessions[candidate.session]
            other_embeddings = [
                embeddings[s] for s in session if s in embeddings and s is not candidate
            ]
            is_single_object = candidate.session is not None and len(session) <= _MAX_SESSION_SIZE
            if is_single_object and not _is_outlier(
                embeddings[candidate], np.array(other_embeddings)
            ):
                selected.update(session)
                has_session = True
    selected |= _find_related_views(selected, stored)
    return [sample for sample in stored if sample in selected], has_session


def _find_related_views(selected: set[Sample], stored: Sequence[Sample]) -> set[Sample]:
    """Return the originals and augmented copies in `stored` that belong with `selected`."""
    digests = {sample.source_digest or sample.digest for sample in selected}
    if digests.isdisjoint(sample.source_digest for sample in stored):
        return set()
    return {sample for sample in stored if (sample.source_digest or sample.digest) in digests}


def _normalise_embedding(embedding: Array) -> Array:
    vector = embedding.astype(np.float32).ravel()
    return vector / max(float(np.linalg.norm(vector)), 1e-9)


def _is_outlier(vector: Array, others: Array) -> bool:
    """Return whether `vector` is much further from `others` than any row is from its neighbour."""
    if len(others) < _MIN_COMPARED_COUNT:
        return False
    cosines = others @ others.T
    np.fill_diagonal(cosines, -1)
    return bool(1 - (others @ vector).max() > _MAX_GAP_RATIO**2 * (1 - cosines.max(axis=1).min()))
