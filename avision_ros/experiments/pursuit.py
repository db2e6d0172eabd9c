"""Compares smooth pursuit with saccadic tracking of a moving object, in simulation."""

from collections import deque
from collections.abc import Sequence
from itertools import product
from typing import Literal, get_args

import numpy as np

from avision_ros.head.camera import compute_angle
from avision_ros.head.saccades import Saccades, SaccadeSettings
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.records import SECOND, Array
from avision_ros.visualization.report import Report, Row

# "saccades" waits for a stationary frame; "restarts" preempts the saccade at every observation.
Method = Literal["pursuit", "saccades", "restarts"]

TICK_RATE = 120  # Hz
TICK_PERIOD = SECOND // TICK_RATE
OBSERVATION_DELAY = 6 * TICK_PERIOD
OBSERVATION_NOISE = np.radians(0.3)
_OBSERVATION_RATE = 15  # Hz, as in the scene_memory node.


def simulate_pursuit(
    simulator: Simulator, method: Method, rate: int, seconds: float
) -> tuple[Array, Array]:
    """Track the simulator's moving object, and measure the error at every tick.

    The controller receives joint states at 30 Hz, and delayed, noisy observations. The first
    second, in which it acquires the object, is excluded.

    Parameters
    ----------
    simulator : Simulator
    method : {"pursuit", "saccades", "restarts"}
    rate : int
        Observations per second.
    seconds : float
        Simulated duration.

    Returns
    -------
    errors : ndarray, (ticks,)
        The object's angle from the optical axis, in degrees.
    slips : ndarray, (ticks,)
        Its angular speed in the image, in degrees per second.
    """
    head, rng = simulator.head, np.random.default_rng(simulator.settings.seed)
    stage = Saccades(head, SaccadeSettings.preset(held=False, roam=False, click_dwell=0))
    delayed_observations: deque[tuple[int, Array]] = deque()
    directions = []
    for tick in range(round(seconds * TICK_RATE)):
        now, camera = SECOND + tick * TICK_PERIOD, head.pose(simulator.positions)
        point = next(o.centre for o in simulator.objects if o.name == simulator.settings.moving)
        camera_point = (point - camera[:3, 3]) @ camera[:3, :3]
        directions.append(camera_point / np.linalg.norm(camera_point))
        if tick % (TICK_RATE // 30) == 0:
            stage.observe_joints(now, simulator.positions)
            stage.observe_fixations(now, [], [], [], now)
        if tick % (TICK_RATE // rate) == 0:
            delayed_observations.append(
                (now, point + np.linalg.norm(camera_point) * rng.normal(0, OBSERVATION_NOISE, 3))
            )
        if delayed_observations and now - delayed_observations[0][0] >= OBSERVATION_DELAY:
            (stamp, observation), command = delayed_observations.popleft(), None
            if method == "pursuit":
                command = stage.pursue(observation, head.base_frame, stamp, now)
            elif method == "restarts" or stage.is_frame_usable(stamp):
                command = stage.look_at(observation, head.base_frame, now)
            if command:
                simulator.follow(command.names, command.waypoints)
        simulator.step(1 / TICK_RATE)
    path = np.array(directions[TICK_RATE:])
    slips = np.linalg.norm(np.gradient(path, 1 / TICK_RATE, axis=0), axis=1)
    return np.degrees(compute_angle(path, np.array([0, 0, 1]))), np.degrees(slips)


def report_pursuit(report: Report, seeds: Sequence[int], seconds: float) -> None:
    """Add a table of tracking errors for each head, object speed and method to `report`."""
    rows = []
    for urdf, speed in product(("icub_head", "pan_tilt"), (0.1, 0.3)):
        settings = SimulatorSettings.preset(
            urdf=urdf, width=16, height=16, moving="egg", moving_speed=speed
        )
        for method in get_args(Method):
            runs = []
            for seed in seeds:
                with Simulator(settings.changed(seed=seed)) as simulator:
                    runs.append(simulate_pursuit(simulator, method, _OBSERVATION_RATE, seconds))
            errors, slips = np.hstack(runs)
            case: Row = {"Head": urdf, "m/s": speed, "Method": method}
            metrics = {"Mean, °": errors.mean(), "95th centile, °": np.percentile(errors, 95)}
            rows.append({**case, **metrics, "Slip, °/s": slips.mean()})
    report.add_heading("Following a moving object")
    report.add_table(
        "pursuit",
        rows,
        "The object oscillates, and the controller receives its true position at "
        f"{_OBSERVATION_RATE} Hz with 50 ms of delay and 0.3° of noise. 'saccades' waits for "
        "a stationary frame; 'restarts' preempts the saccade at each observation.",
    )
