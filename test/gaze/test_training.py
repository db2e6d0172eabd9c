import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.gaze import EvolutionSettings, task, training
from avision_ros.gaze.training import evolve_network

SHORT_RUN = {"evaluations": 400, "trials": 16, "steps": 20, "population": 10, "stop_after": 0}


def are_results_equal(first, second):
    networks = zip(first.network, second.network, strict=True)
    return np.array_equal(first.fitness, second.fitness) and all(
        np.array_equal(*n) for n in networks
    )


def test_default_preset_generalises_to_other_fold(folds, rng):
    result = evolve_network(folds[0], folds[0], "pictures", EvolutionSettings(evaluations=480), [0])
    trials = folds[1].sample_trials(350, rng)
    free, frozen = (
        folds[1].run_trials(
            result.network.select_members(None), trials, steps=100, noise=0.05, gaze_mode=gaze_mode
        )
        for gaze_mode in ("free", "frozen")
    )
    assert free.accuracy.mean() > 0.96
    assert frozen.accuracy.mean() < 0.8


def test_cma_learns_without_warm_start(folds):
    settings = EvolutionSettings(head_start=False, evaluations=2400, steps=40)
    result = evolve_network(folds[0], folds[0], "pictures", settings, [0])
    assert result.validations[0].validation_accuracy < 0.25
    assert result.best.validation_accuracy > 0.7


def test_paper_ga_increases_mean_fitness(folds):
    settings = EvolutionSettings.preset("paper", evaluations=6000, trials=16, steps=20)
    fitness = evolve_network(folds[0], folds[0], "pictures", settings, [0]).fitness
    assert fitness.shape == (60, 100)
    assert fitness[-10:].mean() > fitness[:10].mean() + 0.02


def test_paper_preset_exceeds_chance_accuracy(folds):
    settings = EvolutionSettings.preset("paper", evaluations=20_000, trials=15, steps=40)
    assert evolve_network(*folds, "pictures", settings, [0]).best.validation_accuracy > 0.5


def test_scan_path_evolves_with_separate_checkpoint(folds, tmp_path):
    settings = EvolutionSettings(**SHORT_RUN | {"evaluations": 100, "head_start": False})
    arguments, scan_path = (*folds, "pictures", settings, [0]), ((0.5, 0.5), (0.4, 0.6))
    assert evolve_network(*arguments, tmp_path / "checkpoint").waypoints is None
    result = evolve_network(*arguments, tmp_path / "checkpoint", scan_path)
    assert are_results_equal(result, evolve_network(*arguments, scan_path=scan_path))
    assert 0 < np.abs(result.waypoints[0] - scan_path).max() < 0.5
    with pytest.raises(UserError, match="optimiser=cma"):
        evolve_network(
            *folds, "pictures", settings.changed(optimiser="genetic"), [0], scan_path=scan_path
        )


def test_early_stopping_on_validation_plateau(folds):
    result = evolve_network(folds[0], folds[0], "pictures", EvolutionSettings(stop_after=240), [0])
    assert result.fitness.size == result.best.evaluation_count + 240 < 12_000


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_result_depends_on_seed_but_not_thread_count(folds, preset, monkeypatch):
    settings, results = EvolutionSettings.preset(preset, **SHORT_RUN), []
    for thread_count, seed in ((1, 0), (3, 0), (1, 1)):
        monkeypatch.setattr(
            task, "get_thread_limit", lambda thread_count=thread_count: thread_count
        )
        results.append(evolve_network(*folds, "pictures", settings, [seed]))
    assert are_results_equal(results[0], results[1])
    assert not are_results_equal(results[0], results[2])


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_resumed_run_matches_uninterrupted_run(folds, preset, tmp_path, monkeypatch):
    settings, generations = EvolutionSettings.preset(preset, **SHORT_RUN), []
    expected = evolve_network(*folds, "pictures", settings, [0])
    run_trials = task.Task.run_trials

    def run_and_interrupt(self, networks, *args, **options):
        if len(networks.gain) > 1:
            generations.append(None)
            if len(generations) == 26:
                raise KeyboardInterrupt
        return run_trials(self, networks, *args, **options)

    monkeypatch.setattr(task.Task, "run_trials", run_and_interrupt)
    monkeypatch.setattr(training, "CHECKPOINT_INTERVAL", 0)
    with pytest.raises(KeyboardInterrupt):
        evolve_network(*folds, "pictures", settings, [0], tmp_path / "checkpoint")
    assert are_results_equal(
        evolve_network(*folds, "pictures", settings, [0], tmp_path / "checkpoint"), expected
    )
    assert len(generations) == 40 + 1  # Only the interrupted generation is repeated.


def test_mismatched_checkpoint_is_ignored(folds, tmp_path):
    settings = EvolutionSettings(**SHORT_RUN | {"evaluations": 50})
    for tasks, noise, seed in ((folds[::-1], 0.05, 0), (folds, 0.1, 0), (folds, 0.05, 1)):
        evolve_network(*folds, "pictures", settings, [0], tmp_path / "checkpoint")
        other = (*tasks, "pictures", settings.changed(noise=noise), [seed])
        assert are_results_equal(
            evolve_network(*other, tmp_path / "checkpoint"), evolve_network(*other)
        )


def test_warm_start_rejects_too_few_hidden_neurons(folds):
    with pytest.raises(UserError, match="7 hidden neurons"):
        evolve_network(*folds, "pictures", EvolutionSettings(hidden=5), [0])


@pytest.mark.parametrize("values", [{"crossover_probability": 1}, {"mutation_sigma": 0.5}])
def test_ga_operator_settings_affect_only_later_generations(folds, values):
    settings = EvolutionSettings.preset("paper", **SHORT_RUN | {"evaluations": 50})
    expected = evolve_network(*folds, "pictures", settings, [0]).fitness
    fitness = evolve_network(*folds, "pictures", settings.changed(**values), [0]).fitness
    assert np.array_equal(fitness[0], expected[0])
    assert not np.array_equal(fitness[1:], expected[1:])
