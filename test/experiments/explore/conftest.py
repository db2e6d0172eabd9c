import numpy as np
import pytest

from avision_ros.head.camera import compute_angle
from avision_ros.io.configuration import Configuration
from avision_ros.pipelines import explore


@pytest.fixture
def config():
    return explore.apply_node_defaults(Configuration(explore.SETTINGS))


@pytest.fixture
def match_objects():
    """Returns each true object's nearest entry, and its error in degrees from the head's base."""

    def match(harness):
        entries = [entry for entry in harness.pipeline.objects if entry.is_present]
        origin = harness.simulator.base_pose[:3, 3]
        truths = np.array([truth.position for truth in harness.simulator.objects]) - origin
        errors = compute_angle(np.array([e.position for e in entries]) - origin, truths[:, None])
        return [entries[index] for index in errors.argmin(axis=1)], np.degrees(errors.min(axis=1))

    return match
