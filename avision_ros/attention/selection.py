"""From the master map to fixations: winner-take-all, scale selection and inhibition of return."""

from collections.abc import Iterator

import numpy as np

from avision_ros.attention.scale_space import ScaleSpace, compute_level_radii, sample_jet
from avision_ros.attention.settings import NlookSettings
from avision_ros.jit import compile_kernel
from avision_ros.records import Array


def generate_winners(
    master: Array, space: ScaleSpace, weights: Array, settings: NlookSettings
) -> Iterator[tuple[float, float, float, float]]:
    """Yield the x, y, radius and inhibited saliency of each winner, in the map's pixels."""
    candidates = _find_peaks(master) if settings.peaks_only else _find_positive_pixels(master)
    radii = compute_level_radii(space)
    while len(candidates):
        x, y, saliency = candidates[candidates[:, 2].argmax()].tolist()
        if saliency <= 0:
            return
        responses = sample_jet(space, x, y)
        radius = _compute_characteristic_radius(responses, weights, radii)
        yield x, y, radius, saliency
        if settings.blend_scales:
            radius = _compute_blended_radius(responses, weights, radii)
        _inhibit_candidates(candidates, x, y, settings.inhibition_width * radius)


def _find_positive_pixels(master: Array) -> Array:
    """Return rows of (x, y, value) for every positive pixel."""
    y, x = np.nonzero(master > 0)
    return np.column_stack([x, y, master[y, x]]).astype(np.float64)


@compile_kernel(fastmath=True)
def _find_peaks(master: Array) -> Array:
    """Return rows of (x, y, value) for every positive local maximum, refined by a quadratic fit."""
    height, width = master.shape
    peaks = np.empty(((height // 2) * (width // 2), 3))
    peak_count = 0
    for y in range(1, height - 1):
        up, row, down = master[y - 1], master[y], master[y + 1]
        for x in range(width - 2):
            value = row[x + 1]
            if value <= row[x] or value < row[x + 2]:
                continue
            before, after = max(up[x], up[x + 1], up[x + 2]), max(down[x], down[x + 1], down[x + 2])
            if value <= before or value < after:
                continue
            dx, dy = (row[x + 2] - row[x]) / 2, (down[x + 1] - up[x + 1]) / 2
            dxx, dyy = row[x] + row[x + 2] - 2 * value, up[x + 1] + down[x + 1] - 2 * value
            dxy = (up[x] + down[x + 2] - up[x + 2] - down[x]) / 4
            curvature = dxx * dyy - dxy**2
            u = v = 0.0
            if curvature > 0:
                u = min(max((dxy * dy - dyy * dx) / curvature, -1.0), 1.0)
                v = min(max((dxy * dx - dxx * dy) / curvature, -1.0), 1.0)
            peaks[peak_count, 0], peaks[peak_count, 1] = x + 1 + u, y + v
            peaks[peak_count, 2] = value + (dx * u + dy * v) / 2
            peak_count += 1
    return peaks[:peak_count]


@compile_kernel(fastmath=True)
def _compute_characteristic_radius(responses: Array, weights: Array, radii: Array) -> float:
    """Return the radius at the jet's extremum, interpolated between levels (equations 7 and 8)."""
    level, last = 0, len(responses) - 1
    for k in range(1, last + 1):  # Ties go to the finer level.
        if responses[k] * weights[k] > responses[level] * weights[level]:
            level = k
    # The weights select a mode; ascending the unweighted jet keeps them from biasing its scale.
    while level > 0 and responses[level - 1] > responses[level]:
        level -= 1
    while level < last and responses[level + 1] > responses[level]:
        level += 1
    if level in (0, last):
        return radii[level]
    finer, coarser = responses[level - 1], responses[level + 1]
    curvature = finer + coarser - 2 * responses[level]
    offset = (finer - coarser) / (2 * curvature) if curvature < 0 else 0.0
    neighbour = level + 1 if offset > 0 else level - 1
    return radii[level] * (radii[neighbour] / radii[level]) ** abs(offset)


@compile_kernel(fastmath=True)
def _compute_blended_radius(responses: Array, weights: Array, radii: Array) -> float:
    """Return the jet's weighted geometric mean radius, which is continuous in the responses."""
    total = log_sum = 0.0
    for k in range(len(radii)):
        weight = weights[k] * max(responses[k], 1e-9)
        total += weight
        log_sum += weight * np.log(radii[k])
    return np.exp(log_sum / total)


@compile_kernel(fastmath=True)
def _inhibit_candidates(candidates: Array, x: float, y: float, sigma: float) -> None:
    """Multiply the candidates' saliency by an inverted Gaussian."""
    for k in range(len(candidates)):
        exponent = ((candidates[k, 0] - x) ** 2 + (candidates[k, 1] - y) ** 2) / (2 * sigma**2)
        if exponent < 12:
            candidates[k, 2] *= 1 - np.exp(-exponent)
