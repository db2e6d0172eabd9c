import numpy as np
import pytest

from avision_ros.experiments.gaze import reproduce
from avision_ros.experiments.gaze.cue_scenes import CORNERS, LABELS, TILE_SIZE, CueScene
from avision_ros.experiments.gaze.cue_study import create_cue_study, get_cue_settings
from avision_ros.gaze import EvolutionSettings
from avision_ros.io.configuration import Configuration
from avision_ros.pipelines.gaze import SETTINGS
from avision_ros.visualization.report import Report


@pytest.mark.parametrize("corner_index", range(len(CORNERS)))
def test_only_the_cued_corner_depends_on_the_label(corner_index):
    first, second = (CueScene(label, corner_index, (0,)).image()[..., 0] for label in LABELS[:2])
    column, row = CORNERS[corner_index]
    inner_corners = first[[TILE_SIZE, -TILE_SIZE - 1]][:, [TILE_SIZE, -TILE_SIZE - 1]]
    assert inner_corners[row, column] == inner_corners.min()
    differing_pixels = np.argwhere(first != second)
    assert len(differing_pixels) > 100
    corner_pixel = np.multiply((row, column), np.subtract(first.shape, 1))
    assert np.abs(differing_pixels - corner_pixel).max() < TILE_SIZE


def test_the_splits_are_balanced_and_disjoint():
    dataset, test_scenes = create_cue_study(0).create_splits(EvolutionSettings(), 0, 0)
    splits = (dataset.training, dataset.validation, test_scenes)
    assert len({scene.seed for split in splits for scene in split}) == sum(map(len, splits))
    for split in splits:
        pairs = [(LABELS.index(scene.label), scene.corner_index) for scene in split]
        assert np.unique(pairs, axis=0, return_counts=True)[1].tolist() == [len(split) // 12] * 12


def test_user_settings_take_precedence_but_cannot_enable_the_warm_start():
    config = Configuration(SETTINGS).with_values({"steps": 100, "head_start": True})
    settings = get_cue_settings(config, "default")
    assert (settings.steps, settings.descriptor, settings.head_start) == (100, "hog", False)


def test_an_evolved_gaze_exceeds_the_best_fixed_scan_path(tmp_path):
    values = {"tasks": "cues", "compared_presets": "default", "evaluations": 7200}
    report = Report("", tmp_path)
    reproduce.reproduce(report, Configuration(SETTINGS).with_values(values), None, quick=True)
    report.save()
    ((evolved, *fixed),) = report.tables.values()
    assert 40 < max(row["Selected run"] for row in fixed) < 54
    assert evolved["Margin"] > 10
    assert evolved["Frozen eye"] == pytest.approx(100 / 3, abs=4)
    assert (tmp_path / "figures" / "cues-paths.jpg").is_file()
