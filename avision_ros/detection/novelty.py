"""Bottom-up attention: segments salient objects that match no taught object."""

from collections.abc import Sequence

from avision_ros.attention import Nlook
from avision_ros.detection.point_prompt import segment_point
from avision_ros.detection.proposals import SAME_MASK_IOU
from avision_ros.detection.regions import Region
from avision_ros.detection.segmenter import ImageEmbedding, Segmenter
from avision_ros.records import Image, Point, contains_point

_FIXATION_COUNT = 10
_MIN_RELATIVE_SALIENCY = 0.3  # Of the frame's strongest fixation; lower for a max_count over 3.
_MIN_QUALITY = _MIN_STABILITY = 0.8
_MAX_BORDER_FRACTION = 0.05  # A region along more of the image's border is a surface.
_MAX_SHARED_FRACTION = 0.3


def find_novel_regions(
    segmenter: Segmenter,
    embedding: ImageEmbedding,
    image: Image,
    known: Sequence[Region],
    max_count: int,
) -> list[Region]:
    """Segment up to `max_count` of NLOOK's fixations that lie outside the `known` regions."""
    fixations = Nlook().fixations(image, max(_FIXATION_COUNT, 3 * max_count)) if max_count else []
    min_saliency = min(
        _MIN_RELATIVE_SALIENCY * (3 / max(max_count, 1)) ** 2, _MIN_RELATIVE_SALIENCY
    )
    regions, attempt_count = list(known), 0
    for fixation in fixations:
        is_faint = fixation.saliency < min_saliency * fixations[0].saliency
        if is_faint or any(contains_point(r.box, (fixation.x, fixation.y), 0.2) for r in regions):
            continue
        region = _segment_object(segmenter, embedding, image, (fixation.x, fixation.y))
        if region and all(region.compute_containment(r) < _MAX_SHARED_FRACTION for r in regions):
            regions.append(region)
        attempt_count += 1
        if attempt_count == max_count:
            break
    return regions[len(known) :]


def _segment_object(
    segmenter: Segmenter, embedding: ImageEmbedding, image: Image, point: Point
) -> Region | None:
    """Return the whole object at `point`, or None if that is a surface or has no clear contour."""
    if not (result := segment_point(segmenter, embedding, image, point)):
        return None
    proposals, index = result
    is_clear = (proposals.quality > _MIN_QUALITY) & (proposals.stability > _MIN_STABILITY)
    is_object = (is_clear & (proposals.overlaps[index] > SAME_MASK_IOU)).any()
    is_surface = proposals.measure_border_contact()[index] > _MAX_BORDER_FRACTION
    return proposals.regions[index] if is_object and not is_surface else None
