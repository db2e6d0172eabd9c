import numpy as np
import pytest

from avision_ros.head.camera import compute_angle
from avision_ros.head.kinematics import Head
from avision_ros.head.saccades import Saccades, SaccadeSettings
from avision_ros.records import SECOND
from avision_ros.resources import find_resource

ICUB, PAN_TILT = (
    find_resource("urdf", name, ".urdf").read_text("utf-8") for name in ("icub_head", "pan_tilt")
)
# The iCub with other joint names and negated axes.
MODIFIED_ICUB = (
    ICUB.replace("neck_", "a")
    .replace("eye", "b")
    .replace('axis xyz="0 -1 0"', 'axis xyz="0 1 0"')
    .replace('lower="-0.698132" upper="0.383972"', 'lower="-0.383972" upper="0.698132"')
    .replace('axis xyz="0 0 1"', 'axis xyz="0 0 -1"')
)


class SaccadeHarness:
    """A `Saccades` stage on ideal servos, whose camera observes `targets` at 50 Hz."""

    PERIOD = SECOND // 50

    def __init__(self, urdf=ICUB, targets=(), **settings):
        self.head = Head.from_urdf(urdf)
        self.stage = Saccades(self.head, SaccadeSettings(**{"held": False, **settings}))
        self.targets = np.reshape(targets, (-1, 3))
        self.positions = dict.fromkeys(self.head.joints, 0.0)
        self.now = 100 * SECOND
        self.active_command = None
        self.commands = []

    def initialise_inputs(self):
        """Supply joint states and images without triggering a command. Return self."""
        self.stage.set_held(True)
        self.run(0.1)
        self.stage.set_held(False)
        return self

    def execute_command(self, saccade):
        self.active_command = saccade, dict(self.positions), self.now
        self.commands.append(saccade)
        return saccade

    def look_at(self, point, frame=None):
        saccade = self.stage.look_at(point, frame or self.head.base_frame, self.now)
        return self.execute_command(saccade)

    def run(self, seconds, joints=True, images=True):
        for _ in range(round(seconds * SECOND / self.PERIOD)):
            self.now += self.PERIOD
            if self.active_command:
                saccade, start, start_stamp = self.active_command
                elapsed = (self.now - start_stamp) / SECOND
                self.positions |= saccade.interpolate_positions(start, elapsed)
            if joints:
                self.stage.observe_joints(self.now, self.positions)
            if images and (saccade := self.send_fixations(self.now)):
                self.execute_command(saccade)

    def send_fixations(self, stamp):
        camera = self.head.pose(self.positions)
        rays = (self.targets - camera[:3, 3]) @ camera[:3, :3]
        saliencies = 0.7 ** np.arange(len(rays))
        return self.stage.observe_fixations(stamp, rays, [0.03] * len(rays), saliencies, self.now)

    def compute_error(self, positions, point, frame=None):
        """Return the angle in degrees between the optical axis and `point`."""
        camera = self.head.pose(positions, frame)
        return np.degrees(compute_angle(camera[:3, 2], np.asarray(point) - camera[:3, 3]))


@pytest.fixture
def create_harness():
    return SaccadeHarness


@pytest.fixture(params=[ICUB, PAN_TILT, MODIFIED_ICUB], ids=["icub", "pan_tilt", "modified_icub"])
def urdf(request):
    return request.param


@pytest.fixture
def pan_tilt_urdf():
    return PAN_TILT


@pytest.fixture
def targets():
    """Four points in the base frame, in descending order of saliency."""
    return np.array([(0.5, 0.15, -0.05), (0.45, -0.1, -0.1), (0.55, 0, 0.2), (0.5, -0.2, 0.1)])
