"""The explore pipeline in closed loop with the simulator, without ROS and in simulated time."""

from collections.abc import Callable

import numpy as np

from avision_ros.detection import Detector
from avision_ros.explore import HeadCommand, Outcome, Request
from avision_ros.head.saccades import Saccades, SaccadeSettings
from avision_ros.head.simulation import Simulator
from avision_ros.io.configuration import Configuration
from avision_ros.pipelines.explore import OfflineExplorer
from avision_ros.recognition import Recogniser
from avision_ros.records import SECOND, Frame, Transform

_START = 10 * SECOND
_TICK = SECOND // 30
_TICKS_PER_FRAME = 3
_FIXED_FRAME = "map"


class SimulationHarness:
    """A robot with an empty map, 10 frames a second, and commands that take effect a tick late.

    Parameters
    ----------
    stamp_image : callable, optional
        Maps an image's capture time to its stamp, to simulate a camera's clock.

    Attributes
    ----------
    saccade_count : int
        With the corrective ones.
    """

    def __init__(
        self,
        config: Configuration,
        simulator: Simulator,
        model: Detector | Recogniser | None,
        stamp_image: Callable[[int], int] = int,
    ) -> None:
        self.simulator, self._stamp_image = simulator, stamp_image
        self.explorer = OfflineExplorer(config, model, simulator.head)
        self.explorer.calibration, self.pipeline = simulator.calibration, self.explorer.pipeline
        self.pipeline.can_command_head = True
        self.saccade_count, self._now = 0, _START
        self._driver = Saccades(simulator.head, SaccadeSettings(held=False, roam=False))
        self._report_state()

    def run(self, seconds: float, until: Callable[[], object] = bool) -> None:
        """Run for `seconds` of simulated time, or until `until` returns a truthy value."""
        end = self._now + seconds * SECOND
        while self._now < end and not until():
            simulator = self.simulator
            frame = Frame(
                simulator.render(),
                self._stamp_image(self._now),
                continues=True,
                arrival=self._now,
                depth=simulator.render_depth() if simulator.settings.depth else None,
                frame_id=simulator.head.camera_frame,
            )
            self.step = self.explorer.step(frame)
            for tick in range(_TICKS_PER_FRAME):
                simulator.step(_TICK / SECOND)
                self._now += _TICK
                self._report_state()
                if tick == 0 and self.step.command:
                    self._execute_command(self.step.command)

    def run_request(self, request: Request) -> Outcome:
        """Run until `request` has ended."""
        self.run(np.inf, lambda: request.outcome)
        assert request.outcome
        return request.outcome

    def drive_to(self, pose: tuple[float, float, float]) -> None:
        """Run while the base drives to x, y and yaw in the world."""
        self.simulator.drive_to(pose)
        self.run(np.inf, lambda: not self.simulator.is_driving)

    def _report_state(self) -> None:
        simulator, now, source = self.simulator, self._now, self.explorer.pose_source
        source.head_state.observe_joints(now, simulator.positions)
        base = Transform(now, _FIXED_FRAME, simulator.head.base_frame, simulator.base_pose)
        source.observe_transforms([base])
        self._driver.observe_joints(now, simulator.positions)
        self._driver.observe_fixations(now, [], [], [], now)

    def _execute_command(self, command: HeadCommand) -> None:
        base, view = self.simulator.head.base_frame, self.pipeline.view
        assert view
        if command.is_smooth:
            trajectory = self._driver.pursue(command.point, base, view.pose.capture_time, self._now)
        else:
            trajectory = self._driver.look_at(command.point, base, self._now)
            self.saccade_count += 1
        if trajectory:
            self.simulator.follow(trajectory.names, trajectory.waypoints)
