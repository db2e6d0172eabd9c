"""Builds the offline runs of `avision run` and `avision evaluate` from their arguments."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from avision_ros.cli import options

if TYPE_CHECKING:
    from avision_ros.io.configuration import Configuration
    from avision_ros.pipelines.batch import BagBatch
    from avision_ros.pipelines.offline import OfflineRun
    from avision_ros.pipelines.settings import ParallelSettings
    from avision_ros.settings import Settings

PARALLEL_HELP = (
    "The bags of a directory are processed in parallel: on local processes (--set workers=N), or "
    "on a Dask cluster (--set dask_address=tcp://host:8786) whose workers have this package, and "
    "the input, model and output at the same paths. After an interruption, the same command "
    "resumes with the unfinished bags."
)

# These do not affect the results, or do so only through the resolved settings.
_UNHASHED_ARGUMENTS = ("run", "out", "overwrite", "set", "params")


def load_run_settings(
    args: argparse.Namespace, settings_class: "type[Settings]"
) -> "tuple[Configuration, ParallelSettings]":
    """Return the pipeline's configuration with `settings_class`, and the parallel settings.

    The latter are left out of the configuration, so `settings.yaml` names no cluster.
    """
    from avision_ros.pipelines.settings import ParallelSettings

    config = options.load_model_configuration(args, settings_class, ParallelSettings)
    classes = tuple(cls for cls in config.classes if cls is not ParallelSettings)
    return replace(config, classes=classes), config[ParallelSettings]


def create_batch(
    args: argparse.Namespace,
    config: "Configuration",
    settings: "ParallelSettings",
    create_run: Callable[[], "OfflineRun"],
    input_files: Sequence[Path | None],
) -> "BagBatch":
    """Create a batch that resumes only if `args`, `config` and `input_files` are unchanged."""
    from avision_ros.pipelines.batch import BagBatch, compute_fingerprint

    arguments = {key: value for key, value in vars(args).items() if key not in _UNHASHED_ARGUMENTS}
    setting_values = {  # The gaze pipeline has settings of the same names, for training.
        (section, key): value
        for section, values in config.to_sections().items()
        for key, value in values.items()
        if key not in type(settings).model_fields
    }
    files = [path for path in input_files if path]
    fingerprint = compute_fingerprint((sorted(arguments.items()), setting_values), files)
    return BagBatch(create_run, settings, args.out, fingerprint)
