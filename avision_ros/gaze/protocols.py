"""The search parameters of each kind of task."""

from typing import NamedTuple

from avision_ros.gaze.warm_start import ColdStart, WarmStart


class TaskProtocol(NamedTuple):
    """The paper's GA parameters (sections 3.2 and 3.4), followed by those of CMA-ES."""

    population_size: int
    parent_count: int
    mutation_probability: float
    trial_count: int
    warm_start: WarmStart
    min_improvement: float  # Of the validation score; a smaller improvement is treated as noise.
    has_few_scenes: bool = False  # If true, the validation scenes are too few to be used alone.
    cold_start: ColdStart = ColdStart()


_FIXATE_CENTRE = WarmStart(
    attraction_gain=6, rotation_gain=0, max_offset=0, ridge=0.004, time_constant_logit=2, sigma=0.04
)
_FIXATE_BEST_POSITION = WarmStart(
    attraction_gain=8,
    rotation_gain=0,
    max_offset=0.4,
    ridge=0.002,
    time_constant_logit=3,
    sigma=0.06,
)
_CIRCULAR_SCAN = WarmStart(
    attraction_gain=0,
    rotation_gain=8,
    max_offset=0,
    ridge=0.002,
    time_constant_logit=4,
    sigma=0.015,
)

PROTOCOLS = {
    "pictures": TaskProtocol(100, 70, 0.05, 350, _FIXATE_CENTRE, 0.001),
    "objects": TaskProtocol(60, 50, 0.04, 48, _FIXATE_BEST_POSITION, 0.001),
    # Panorama datasets are small, so they overfit early and their validation score is noisy.
    "panoramas": TaskProtocol(60, 50, 0.04, 20, _CIRCULAR_SCAN, 0.03, has_few_scenes=True),
    # Not in the paper. With a smaller sigma or motor_scale, the gaze converges on a single corner.
    "cues": TaskProtocol(
        100, 70, 0.05, 48, _FIXATE_CENTRE, 0.001, cold_start=ColdStart(1.0, 1.0, True)
    ),
}
