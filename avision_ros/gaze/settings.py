"""Settings of gaze inference, evolution and experiments."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from avision_ros.gaze.descriptors import DESCRIPTOR_LENGTHS, MIN_WINDOW_SIZE, Descriptor
from avision_ros.gaze.motion import IMAGE_SIZE, MotionModel
from avision_ros.settings import Settings


class GazeSettings(Settings):
    """Settings of an evolved controller at inference."""

    section = "gaze_controller"

    controller: str = Field(
        "drawings", frozen=True, description="The shipped controller to use if no model is given."
    )
    start: tuple[float, ...] = Field(
        (0.5, 0.5),
        min_length=2,
        max_length=2,
        description="Initial gaze position, from 0 to 1 on each axis: x and y, or pan and tilt.",
    )
    restart_after: int = Field(
        100,
        ge=0,
        le=100_000,
        description="Steps after which the network's state is reset; 0 disables the reset.",
    )


class EvolutionSettings(Settings):
    """Settings of evolution, for `avision train gaze` and `avision reproduce gaze`."""

    section = "gaze_evolution"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": {
            "optimiser": "genetic_rank",
            "population": 0,
            "trials": 0,
            "evaluations": 300_000,
            "stop_after": 0,
            "window": (50,),
            "hidden": 5,
            "feedback": "movement",
            "window_spacing": 2,
            "eye_spacing": 2.5,
            "varied": False,
            "panorama_world": "panorama_paper",
            "table_megabytes": 1500,
        }
    }

    descriptor: Literal["best", Descriptor] = Field(
        "best", description="Visual descriptor; best trains with each and selects on validation."
    )
    window: tuple[Annotated[int, Field(ge=MIN_WINDOW_SIZE, le=200)], ...] = Field(
        (50, 140),
        min_length=1,
        description=(
            "Window sizes to try, in pixels of the image letterboxed to "
            f"{IMAGE_SIZE[0]}×{IMAGE_SIZE[1]}. `reproduce` uses only the first."
        ),
    )
    window_step: float = Field(
        12.0, gt=0, le=100, description="Maximum window movement per step and axis, in pixels."
    )
    window_spacing: int = Field(
        5, ge=1, le=20, description="Spacing of the window's position lattice, in pixels."
    )
    eye_spacing: float = Field(
        6.0, ge=1, le=15, description="Spacing of the eye's position lattice, in degrees."
    )
    feedback: Literal["position", "movement"] = Field(
        "position",
        description="Motor feedback of a window controller; an eye always uses position.",
    )
    hidden: int = Field(
        0,
        ge=0,
        le=128,
        description="Number of hidden neurons; 0 gives one per class and one per motor.",
    )
    noise: float = Field(
        0.05, ge=0, le=1, description="Amplitude of the uniform noise added to every input."
    )
    steps: int = Field(
        100, ge=2, le=1000, description="Steps per trial; only the second half is scored."
    )
    lost_steps: int = Field(
        0,
        ge=0,
        le=1000,
        description=(
            "Consecutive steps off the object, or at a joint limit, that end a trial in "
            "evolution; 0 disables early termination. The paper's value, 3, stalls the GA."
        ),
    )
    optimiser: Literal["cma", "genetic_rank", "genetic"] = Field(
        "cma",
        description="Separable CMA-ES on a centred encoding, or the paper's GA on its own encoding,"
        " with roulette selection proportional to rank (genetic_rank) or to fitness (genetic).",
    )
    crossover_probability: float = Field(
        0.3, ge=0, le=1, description="Probability of one-point crossover in the GA."
    )
    mutation_sigma: float = Field(
        0.1,
        gt=0,
        le=1,
        description="Standard deviation of a mutation in the GA; genes span 0 to 1.",
    )
    head_start: bool = Field(
        True,
        description="Warm-start CMA-ES from a linear classifier of views, not from zero.",
    )
    population: int = Field(
        24, ge=0, le=2000, description="Genotypes per generation; 0 uses the paper's 100 or 60."
    )
    trials: int = Field(
        64, ge=0, le=10_000, description="Trials per generation; 0 uses the paper's 350, 48 or 20."
    )
    evaluations: int = Field(
        12_000, ge=1, le=10_000_000, description="Maximum number of genotype evaluations per run."
    )
    stop_after: int = Field(
        1200,
        ge=0,
        description=(
            "Evaluations without a better validation score that end a run; 0 disables early "
            "stopping."
        ),
    )
    validation_fraction: float = Field(
        0.2, ge=0.01, le=0.5, description="Fraction of each class's images held out for validation."
    )
    varied: bool = Field(
        True,
        description=(
            "Augment the scenes with a wider range of scale, rotation and shift than the paper."
        ),
    )
    panoramas: Literal["auto", "always", "never"] = Field(
        "auto",
        description=(
            "Whether images are treated as panoramas; auto requires all to have a 2:1 aspect ratio."
        ),
    )
    panorama_world: str = Field(
        "panorama", description="Simulated world in which panoramas are rendered."
    )
    table_megabytes: int = Field(
        500,
        ge=1,
        le=100_000,
        description="Memory limit of a run's view table, in MB; scenes beyond it are dropped.",
    )
    runs: int = Field(
        1, ge=1, le=1000, description="Number of independent runs; the best on validation is saved."
    )
    workers: int = Field(
        1,
        ge=1,
        le=256,
        description="Number of local worker processes, used if dask_address is empty.",
    )
    dask_address: str = Field(
        "",
        description="Address of a Dask scheduler that executes the runs, such as tcp://host:8786.",
    )

    @property
    def descriptors(self) -> tuple[Descriptor, ...]:
        """The descriptors to train with."""
        return tuple(DESCRIPTOR_LENGTHS) if self.descriptor == "best" else (self.descriptor,)

    def create_motion_model(self, kind: str) -> MotionModel:
        """Create an eye's model if `kind` is "objects" or "panoramas", and otherwise a window's."""
        if kind in ("objects", "panoramas"):
            return MotionModel.from_eye(np.radians(self.eye_spacing))
        feeds_position = self.feedback == "position"
        return MotionModel.from_window(
            self.window[0], self.window_spacing, 2 * self.window_step, feeds_position
        )

    def get_run_parameters(self) -> dict[str, Any]:
        """Return the settings that affect the result of a single run."""
        return self.model_dump(exclude={"descriptor", "runs", "workers", "dask_address"})


class StudySettings(Settings):
    """The scope of `avision reproduce gaze`."""

    section = "gaze_study"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": {"paper_runs": 0}}

    tasks: tuple[Literal["pictures", "objects", "panoramas", "cues"], ...] = Field(
        ("pictures", "objects", "panoramas", "cues"), min_length=1, description="The tasks to run."
    )
    compared_presets: tuple[Literal["default", "paper"], ...] = Field(
        ("default", "paper"), min_length=1, description="The presets that each task is run with."
    )
    default_runs: int = Field(
        0,
        ge=0,
        le=100,
        description="Runs per fold with the default preset; 0 uses the paper's 10 or 6.",
    )
    paper_runs: int = Field(
        1,
        ge=0,
        le=100,
        description="Runs per fold with the paper preset; 0 uses the paper's 10 or 6.",
    )
    paper_evaluations: tuple[PositiveInt, ...] = Field(
        (300_000, 300_000, 300_000),
        min_length=3,
        max_length=3,
        description=(
            "Evaluations per run with the paper preset: for pictures and cues, for objects, "
            "and for panoramas."
        ),
    )
