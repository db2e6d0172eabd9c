"""`avision bench tabletop`: scene analysis time, and tuning time against scikit-learn's MLP."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle

import numpy as np

from avision_ros.experiments.tabletop.simulation import create_simulated_split
from avision_ros.experiments.tabletop.splits import PRESETS, Split
from avision_ros.experiments.timing import measure_peak_megabytes, time_interleaved
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.io.configuration import Configuration
from avision_ros.pipelines.tabletop import create_stages
from avision_ros.records import Array, Image
from avision_ros.tabletop import TunerSettings
from avision_ros.tabletop.ensemble import VOTER_COUNT
from avision_ros.tabletop.scaling import Scaling
from avision_ros.tabletop.subset_search import LabelledArrays, Learner, SubsetSearch
from avision_ros.tabletop.tuning import create_mlp_learner
from avision_ros.threads import get_thread_limit, limit_threads
from avision_ros.visualization.report import Report

_TIMED_GENERATION_COUNT = 3
_SCORED_DRAW_COUNT = 20


def bench(report: Report, config: Configuration) -> None:
    """Add both benchmarks to `report`, measured on one thread."""
    thread_count = get_thread_limit()
    limit_threads(1)
    try:
        _bench_scene(report, config)
        _bench_tuner(report, config, create_simulated_split(config, table_count=4))
    finally:
        limit_threads(thread_count)


def _bench_scene(report: Report, config: Configuration) -> None:
    with Simulator(SimulatorSettings.preset(width=640, height=480, seed=config.seed)) as simulator:
        image = simulator.render()
    calls = {preset: _create_scene_call(config.with_preset(preset), image) for preset in PRESETS}
    rows = [
        {
            "preset": preset,
            "objects": calls[preset](),
            "ms": ms,
            "frames/s": 1000 / ms,
            "peak MB": measure_peak_megabytes(calls[preset]),
        }
        for preset, ms in time_interleaved(calls, seconds=2).items()
    ]
    report.add_table(
        "tabletop-scene", rows, "A 640×480 scene to labels, one thread. Published: 12 s."
    )


def _create_scene_call(config: Configuration, image: Image) -> Callable[[], int]:
    segmenter, classifier = create_stages(config, None)
    return lambda: len(classifier.detect(segmenter.segments(image)))


def _bench_tuner(report: Report, config: Configuration, split: Split) -> None:
    paper_config = config.with_preset("paper")
    settings, data = paper_config[TunerSettings], split.select_features(paper_config)
    rng = np.random.default_rng(config.seed)
    few_shot_samples, trusted = data.draw_few_shot(rng)
    assert trusted is not None
    scaling = Scaling.fit(settings.scaling, *few_shot_samples)
    samples, tuning = (
        (scaling(few_shot_samples[0]), few_shot_samples[1]),
        (scaling(trusted[0][::VOTER_COUNT]), trusted[1][::VOTER_COUNT]),
    )
    learners: dict[str, Callable[[], Learner]] = {
        "scikit-learn": lambda: partial(_train_sklearn_mlp, settings, int(rng.integers(2**31))),
        "ours": lambda: create_mlp_learner(
            few_shot_samples[0].shape[1], len(data.labels), settings, rng
        ),
    }
    empty_samples = samples[0][:0], samples[1][:0]
    searches = {
        name: SubsetSearch(samples, empty_samples, tuning, create_learner(), settings)
        for name, create_learner in learners.items()
    }
    chromosomes = cycle(rng.random((settings.population, len(few_shot_samples[1]))) < 0.5)
    chromosome_ms = time_interleaved(
        {
            name: partial(_evaluate_chromosome, search, chromosomes)
            for name, search in searches.items()
        },
        min_round_count=_TIMED_GENERATION_COUNT * settings.population,
    )
    search_ms = time_interleaved({"ours": lambda: searches["ours"].run(rng)})
    search_ms["scikit-learn"] = (
        chromosome_ms["scikit-learn"] * settings.population * settings.generations
    )
    draws = [data.draw_few_shot(rng)[0] for _ in range(_SCORED_DRAW_COUNT)]
    rows = []
    for name, create_learner in learners.items():
        scores = [_compute_accuracy(create_learner(), draw, data, settings) for draw in draws]
        rows.append(
            {
                "implementation": name,
                "ms per chromosome": chromosome_ms[name],
                "s per search": search_ms[name] / 1000,
                "speed-up": search_ms["scikit-learn"] / search_ms[name],
                "MLP accuracy %": np.mean(scores),
            }
        )
    report.add_table(
        "tabletop-tuner",
        rows,
        f"The paper's search of {settings.population} chromosomes and {settings.generations} "
        "generations; published: 3,896 s. Our search runs in full, with cached fitness "
        "values. scikit-learn trains an MLP with the same layers, optimiser, learning rate, "
        "weight decay and epoch limit for every chromosome, and its time is extrapolated "
        f"from {_TIMED_GENERATION_COUNT} generations. Accuracy is the mean over "
        f"{_SCORED_DRAW_COUNT} draws of five samples per class.",
    )


def _evaluate_chromosome(search: SubsetSearch, chromosomes: Iterator[Array]) -> None:
    chromosome = next(chromosomes)
    chromosome[np.unique(search.candidates[1], return_index=True)[1]] = True  # one of each class
    search.compute_fitness(chromosome)


def _compute_accuracy(
    learn: Learner, samples: LabelledArrays, data: Split, settings: TunerSettings
) -> float:
    scaling = Scaling.fit(settings.scaling, *samples)
    network = learn((scaling(samples[0]), samples[1]))
    return data.compute_accuracy(lambda features: network(scaling(features)).argmax(axis=1))


def _train_sklearn_mlp(
    settings: TunerSettings, seed: int, samples: LabelledArrays
) -> Callable[[Array], Array]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    network = MLPClassifier(
        (settings.hidden,),
        activation="logistic",
        alpha=settings.weight_decay,
        learning_rate_init=settings.learning_rate,
        max_iter=settings.epochs,
        random_state=seed,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return network.fit(*samples).predict_proba
