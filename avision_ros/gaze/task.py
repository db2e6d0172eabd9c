"""A table of the descriptors of all views of a set of scenes, and trials on that table."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from avision_ros.gaze.descriptors import DESCRIPTOR_LENGTHS, Descriptor
from avision_ros.gaze.kernel import (
    LaneState,
    TrialBlocks,
    TrialConfig,
    prepare_networks,
    run_trials,
)
from avision_ros.gaze.motion import MotionModel
from avision_ros.gaze.network import MOTOR_COUNT, Network
from avision_ros.gaze.simd import LANE_COUNT
from avision_ros.records import Array
from avision_ros.threads import get_thread_limit
from avision_ros.visualization.progress import show_progress

GazeMode = Literal["free", "frozen", "random"]

_NOISE_POOL_ROW_COUNT = 1024  # Each step reads consecutive rows from a random offset.


class Scene(Protocol):
    """A labelled scene, specified compactly enough to send to a worker process."""

    @property
    def label(self) -> str: ...

    @property
    def files(self) -> list[Path]:
        """The source files of the scene."""

    def compute_views(self, descriptor: Descriptor, motion: MotionModel) -> tuple[Array, Array]:
        """Return the descriptors (rows, columns, F) and the off-object flags (rows, columns)."""


class Trials(NamedTuple):
    """The scene index (T,) and start position (T, 2) of T trials, and their noise seed."""

    scenes: Array
    starts: Array
    seed: int


class Scores(NamedTuple):
    """Means over the second half of each trial, shape (networks, trials)."""

    fitness: Array
    accuracy: Array
    paths: Array  # With `trace`, the last network's positions, shape (trials, steps, 2).


@dataclass(frozen=True, eq=False)
class Task:
    """Precomputed views of labelled scenes.

    Attributes
    ----------
    table : ndarray of uint8, shape (scenes, rows, columns, bytes)
        At each lattice point: the descriptor, the off-object flag, then padding.
    classes : ndarray of int, shape (scenes,)
        Indices into `labels`.
    labels : tuple of str
    descriptor : {"grey", "ulbp", "hog"}
    motion : MotionModel
    """

    table: Array
    classes: Array
    labels: tuple[str, ...]
    descriptor: Descriptor
    motion: MotionModel

    @classmethod
    def from_scenes(
        cls,
        scenes: Sequence[Scene],
        labels: Sequence[str],
        descriptor: Descriptor,
        motion: MotionModel,
    ) -> "Task":
        """Tabulate the views of a set of scenes.

        Parameters
        ----------
        scenes : sequence of Scene
        labels : sequence of str
            In the order of the network's class outputs. It must contain each scene's label.
        descriptor : {"grey", "ulbp", "hog"}
        motion : MotionModel
            A descriptor is computed at every point of its lattice.

        Returns
        -------
        Task
        """
        feature_count = DESCRIPTOR_LENGTHS[descriptor]
        table = np.zeros((len(scenes), *get_table_shape(descriptor, motion)), np.uint8)
        for scene_table, scene in zip(
            table, show_progress(scenes, "Describing views"), strict=True
        ):
            scene_table[..., :feature_count], scene_table[..., feature_count] = scene.compute_views(
                descriptor, motion
            )
        classes = np.array([labels.index(scene.label) for scene in scenes])
        return cls(table, classes, tuple(labels), descriptor, motion)

    @property
    def feature_count(self) -> int:
        return DESCRIPTOR_LENGTHS[self.descriptor]

    def concatenate_scenes(self, other: "Task") -> "Task":
        """Return a task with the scenes of this one, followed by those of `other`."""
        table = np.concatenate([self.table, other.table])
        return replace(self, table=table, classes=np.concatenate([self.classes, other.classes]))

    def sample_trials(self, count: int, rng: Generator) -> Trials:
        """Sample `count` class-balanced trials, using all scenes of a class before any repeats."""
        class_order = rng.permutation(np.unique(self.classes))
        scenes_by_class = [
            np.resize(rng.permutation(np.flatnonzero(self.classes == class_index)), count)
            for class_index in class_order
        ]
        scenes = np.sort(np.stack(scenes_by_class, axis=1).ravel()[:count])
        return Trials(scenes, self.motion.sample_starts(count, rng), int(rng.integers(2**63)))

    def get_views(self, scenes: Array, positions: Array) -> Array:
        """Look up the descriptors at the lattice points nearest to gaze positions.

        Parameters
        ----------
        scenes : ndarray of int, shape (N,)
            Indices into `table`.
        positions : ndarray, shape (N, 2)
            From 0 to 1 on each axis.

        Returns
        -------
        ndarray of float32, shape (N, feature_count)
            From 0 to 1.
        """
        columns, rows = np.moveaxis(self.motion.to_cell(positions), -1, 0)
        return self.table[scenes, rows, columns, : self.feature_count] / np.float32(255)

    def run_trials(
        self,
        networks: Network,
        trials: Trials,
        *,
        steps: int,
        noise: float,
        max_lost_steps: int = 0,
        gaze_mode: GazeMode = "free",
        waypoints: Array | None = None,
        trace: bool = False,
    ) -> Scores:
        """Simulate and score every network on every trial (equations 10 to 12).

        Parameters
        ----------
        networks : Network
            A population of N networks.
        trials : Trials
        steps : int
            The length of a trial.
        noise : float
            The amplitude of the uniform input noise.
        max_lost_steps : int
            Consecutive steps off the object, or at a joint limit, that end a trial; 0 for no limit.
        gaze_mode : {"free", "frozen", "random"}
            Whether the gaze follows the motor outputs, stays still or moves randomly.
        waypoints : ndarray, shape (N, count, 2), optional
            Fixed scan paths, followed at up to the maximum speed. Each waypoint is the target for
            an equal fraction of `steps`.
        trace : bool
            Whether to record `Scores.paths`.

        Returns
        -------
        Scores
        """
        networks = prepare_networks(networks)
        blocks = self._create_blocks(trials, steps, noise, gaze_mode)
        config = TrialConfig(
            self.table.shape[1],
            self.table.shape[2],
            self.feature_count,
            steps,
            self.motion.step_scale[0],
            self.motion.step_scale[1],
            self.motion.feeds_position,
            self.motion.moves == "eye",
            max_lost_steps or steps + 1,
        )
        network_count, hidden_count = networks.leak.shape
        scores = np.empty((network_count, len(blocks.scenes), 2, LANE_COUNT), np.float32)
        paths = np.zeros((len(blocks.scenes) * trace, steps, MOTOR_COUNT, LANE_COUNT), np.float32)
        table = self.table.ravel().view(np.uint32)
        output_count = MOTOR_COUNT + len(self.labels)
        targets = np.empty((0, steps, MOTOR_COUNT), np.float32)
        if waypoints is not None:
            indices = np.arange(steps) * waypoints.shape[1] // steps
            targets = np.ascontiguousarray(waypoints[:, indices], np.float32)

        def run_chunk(chunk: slice) -> None:
            float_buffers = map(
                _allocate_aligned,
                (MOTOR_COUNT, output_count, hidden_count, hidden_count, hidden_count, output_count),
            )
            state = LaneState(
                np.zeros(LANE_COUNT, np.uint64),
                _allocate_aligned(self.table.shape[-1] // 4).view(np.uint32),
                *float_buffers,
            )
            members = networks.select_members(chunk), targets[chunk]
            run_trials(*members, table, blocks, config, state, scores[chunk], paths)

        thread_count = 1 if trace else min(get_thread_limit(), network_count)
        chunks = [
            slice(network_count * i // thread_count, network_count * (i + 1) // thread_count)
            for i in range(thread_count)
        ]
        with ThreadPoolExecutor(thread_count) as pool:
            list((pool.map if thread_count > 1 else map)(run_chunk, chunks))
        trial_count = len(trials.scenes)
        fitness, accuracy = scores.transpose(2, 0, 1, 3).reshape(2, network_count, -1)[
            ..., :trial_count
        ]
        return Scores(
            fitness,
            accuracy,
            np.moveaxis(paths, -1, 1).reshape(-1, steps, MOTOR_COUNT)[:trial_count],
        )

    def _create_blocks(
        self, trials: Trials, steps: int, noise: float, gaze_mode: GazeMode
    ) -> TrialBlocks:
        rng = np.random.default_rng(trials.seed)
        order = np.resize(
            np.arange(len(trials.scenes)), (-(-len(trials.scenes) // LANE_COUNT), LANE_COUNT)
        )
        targets = np.eye(len(self.labels), dtype=np.float32)[self.classes[trials.scenes]]
        pool = _allocate_aligned(
            _NOISE_POOL_ROW_COUNT + self.feature_count + MOTOR_COUNT + len(self.labels)
        )
        pool[:] = (2 * rng.random(pool.shape, np.float32) - 1) * (255 * noise)
        rows = rng.integers(_NOISE_POOL_ROW_COUNT, size=(len(order), steps))
        shape = (0 if gaze_mode == "free" else len(order), steps, MOTOR_COUNT, LANE_COUNT)
        motors = (
            rng.random(shape, np.float32) if gaze_mode == "random" else np.full(shape, 0.5, "f4")
        )
        return TrialBlocks(
            trials.scenes[order].astype(np.uint32),
            np.ascontiguousarray(trials.starts[order].swapaxes(1, 2), np.float32),
            np.ascontiguousarray(targets[order].swapaxes(1, 2)),
            pool,
            rows,
            motors,
        )


def get_table_shape(descriptor: Descriptor, motion: MotionModel) -> tuple[int, int, int]:
    """Return one scene's shape in `Task.table`, padded for the kernel's 16-byte reads."""
    return motion.points[1], motion.points[0], DESCRIPTOR_LENGTHS[descriptor] // 16 * 16 + 16


def _allocate_aligned(row_count: int) -> Array:
    """Allocate zeroed float32 rows of `LANE_COUNT`, each aligned to a 64-byte cache line."""
    buffer = np.zeros((row_count + 1) * LANE_COUNT, np.float32)
    offset = -buffer.ctypes.data % (4 * LANE_COUNT) // 4
    return buffer[offset : offset + row_count * LANE_COUNT].reshape(row_count, LANE_COUNT)
