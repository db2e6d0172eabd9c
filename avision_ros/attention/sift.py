"""Saliency from SIFT keypoint density, with inhibition of return (Ozimek et al. 2017)."""

import cv2
import numpy as np

from avision_ros.records import Array, Fixation, Image

MAX_SIDE = 320  # Larger images are downsampled to this size.
VOTE_SIGMA_FRACTION = 0.025  # Of the longer side.
INHIBITION_SIGMAS = 3.0  # The minimum inhibition radius, in vote sigmas.


class Sift:
    """An attention model that fixates clusters of strong SIFT keypoints."""

    def __init__(self) -> None:
        self._detector = cv2.SIFT.create(contrastThreshold=0.02)

    def fixations(self, image: Image, count: int = 10) -> list[Fixation]:
        """Return up to `count` peaks of the saliency map, with inhibition of return."""
        saliency, keypoints = self._accumulate_votes(image)
        scale_y, scale_x = np.divide(image.shape[:2], saliency.shape)
        min_radius = INHIBITION_SIGMAS * VOTE_SIGMA_FRACTION * max(saliency.shape)
        fixations: list[Fixation] = []
        while len(fixations) < count:
            _, peak, _, (x, y) = cv2.minMaxLoc(saliency)
            if peak < 0.05:  # Only the tails of inhibited peaks remain.
                break
            radius = keypoints[np.hypot(*(keypoints[:, :2] - (x, y)).T).argmin(), 2]
            centre = float((x + 0.5) * scale_x - 0.5), float((y + 0.5) * scale_y - 0.5)
            fixations.append(Fixation(*centre, float(radius * scale_x), peak, len(fixations)))
            cv2.circle(saliency, (x, y), round(max(radius, min_radius)), (0,), cv2.FILLED)
        return fixations

    def saliency(self, image: Image) -> Array:
        """Return a float32 map in [0, 1], with the height and width of `image`."""
        return cv2.resize(self._accumulate_votes(image)[0], image.shape[1::-1])

    def _accumulate_votes(self, image: Image) -> tuple[Array, Array]:
        """Return the working-size saliency map, and the keypoints as rows of (x, y, radius)."""
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        if (scale := MAX_SIDE / max(grey.shape)) < 1:
            size = [max(1, round(side * scale)) for side in grey.shape[::-1]]
            grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
        # A blob's radius is its size over √2. A keypoint is reported once for each of its
        # orientations, and should vote once.
        responses = {
            (*keypoint.pt, keypoint.size / 2**0.5): keypoint.response
            for keypoint in self._detector.detect(grey)
        }
        keypoints = np.array(list(responses)).reshape(-1, 3)
        votes = np.zeros(grey.shape, np.float32)
        x, y = keypoints[:, :2].astype(int).T
        np.add.at(votes, (y, x), list(responses.values()))
        density = cv2.GaussianBlur(votes, (0, 0), VOTE_SIGMA_FRACTION * max(grey.shape))
        return density / (density.max() or 1), keypoints
