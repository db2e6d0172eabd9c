"""`avision bench gaze`: one 2D generation in the kernel, in batched torch and in a NumPy loop."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import cv2
import numpy as np

from avision_ros.experiments.gaze.baselines import compute_loop_fitness, compute_torch_fitness
from avision_ros.experiments.timing import measure_peak_megabytes, time_interleaved
from avision_ros.gaze.descriptors import Descriptor
from avision_ros.gaze.encodings import PaperEncoding
from avision_ros.gaze.image_scenes import create_fold_scenes
from avision_ros.gaze.settings import EvolutionSettings
from avision_ros.gaze.synthetic_images import SYNTHETIC_OBJECTS
from avision_ros.gaze.task import Task
from avision_ros.io.configuration import Configuration
from avision_ros.threads import get_thread_limit
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report, Row

GENOTYPE_COUNT, TRIAL_COUNT, STEP_COUNT, HIDDEN_COUNT = 100, 350, 100, 5
TORCH_STEP_COUNT = 10  # The time is extrapolated to `STEP_COUNT`.


def bench(report: Report, config: Configuration) -> None:
    """Add the time and memory of one generation, for each descriptor, to `report`."""
    settings = config[EvolutionSettings]
    if find_spec("torch"):
        import torch

        torch.set_num_threads(get_thread_limit())
    else:
        report.add_text("torch is not installed, so its baseline is omitted.")
    rng = np.random.default_rng(config.seed)
    report.add_table(
        "gaze-speed",
        [
            _time_generation(name, settings, rng)
            for name in show_progress(settings.descriptors, "Gaze")
        ],
        f"One generation of {GENOTYPE_COUNT} networks × {TRIAL_COUNT} trials × {STEP_COUNT} "
        f"steps, with noise and no early termination, on {get_thread_limit()} thread(s). "
        f"torch is timed on {TORCH_STEP_COUNT} steps and the loop on one trial, and both are "
        "extrapolated. Memory includes the view table.",
    )


def _time_generation(
    descriptor: Descriptor, settings: EvolutionSettings, rng: np.random.Generator
) -> Row:
    scenes, noise = create_fold_scenes(dict.fromkeys(SYNTHETIC_OBJECTS), 0), settings.noise
    task = Task.from_scenes(
        scenes, list(SYNTHETIC_OBJECTS), descriptor, settings.create_motion_model("pictures")
    )
    encoding, trials = PaperEncoding(task, HIDDEN_COUNT), task.sample_trials(TRIAL_COUNT, rng)
    networks = encoding.decode(rng.random((GENOTYPE_COUNT, encoding.gene_count)))
    image = cv2.cvtColor(scenes[0].image(), cv2.COLOR_BGR2GRAY)
    trial_arguments = (
        task,
        networks.select_members(0),
        image,
        0,
        trials.starts[0],
        STEP_COUNT,
        noise,
    )
    implementations: dict[str, Callable[[], object]] = {
        "Kernel": partial(task.run_trials, networks, trials, steps=STEP_COUNT, noise=noise),
        "Loop": partial(compute_loop_fitness, *trial_arguments),
    }
    if find_spec("torch"):
        implementations["torch"] = partial(
            compute_torch_fitness, task, networks, trials, TORCH_STEP_COUNT, noise
        )
    scales = {
        "Kernel": 1,
        "Loop": GENOTYPE_COUNT * TRIAL_COUNT,
        "torch": STEP_COUNT / TORCH_STEP_COUNT,
    }
    seconds = {
        name: ms * scales[name] / 1000
        for name, ms in time_interleaved(implementations, 2.0).items()
    }
    kernel_seconds = seconds["Kernel"]
    return {
        "Descriptor": descriptor,
        **{f"{name} s": duration for name, duration in seconds.items()},
        **{
            f"{name} ÷ kernel": duration / kernel_seconds
            for name, duration in seconds.items()
            if name != "Kernel"
        },
        "MB": task.table.nbytes / 1e6 + measure_peak_megabytes(implementations["Kernel"]),
    }
