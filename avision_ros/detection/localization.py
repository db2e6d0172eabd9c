"""Segments the object inside a box."""

import numpy as np

from avision_ros.detection.regions import Region, compute_stability, remove_speckle
from avision_ros.detection.segmenter import BOX_PROMPT, CLOSE_UP_SIZE, Segmenter
from avision_ros.records import Box, Image, compute_iou

_CONTEXT = 0.25  # Added on each side of a box, as a fraction of its size.


def segment_box(segmenter: Segmenter, image: Image, box: Box) -> Region:
    """Return the mask that best fits `box`, which must lie inside `image`.

    Only a window around `box` is encoded, so a small object is segmented at high resolution.
    """
    start, size = np.array(box[:2]), np.array(box[2:])
    margin = np.ceil(_CONTEXT * np.sqrt(size * size.max())).astype(int)
    origin = np.maximum(start - margin, 0)
    crop = image[origin[1] :, origin[0] :][: box[1] + box[3] + margin[1] - origin[1]]
    crop = crop[:, : box[0] + box[2] + margin[0] - origin[0]]
    window = (int(origin[0]), int(origin[1]), crop.shape[1], crop.shape[0])
    corners = (np.array([start, start + size]) - origin) / window[2:]
    embedding = segmenter.encode_image(crop, CLOSE_UP_SIZE)
    logits, quality = segmenter.predict_masks(embedding, corners[None], BOX_PROMPT)
    scores = quality[0] + 0.3 * np.array([compute_stability(mask) for mask in logits[0]])
    ranked = [
        (
            score + 1.5 * compute_iou(region.box, box) + 0.7 * (region.area / size.prod()) ** 0.5,
            region,
        )
        for score, mask_logits in zip(scores, logits[0], strict=True)
        if (region := Region.from_logits(remove_speckle(mask_logits), window))
    ]
    return max(ranked, key=lambda item: item[0])[1] if ranked else Region.from_box(box)
