import pickle
from pathlib import Path

import pytest

from avision_ros.errors import UserError
from avision_ros.io.configuration import Configuration
from avision_ros.pipelines import PIPELINES, load_pipeline
from avision_ros.pipelines.protocol import Pipeline

CAPABILITY_FLAGS = {
    "train": "is_trainable",
    "create_classifier": "is_trainable",
    "train_boxes": "accepts_boxes",
    "run_world_trials": "has_world_trials",
}


@pytest.mark.parametrize("name", PIPELINES)
def test_every_pipeline_is_loaded_by_its_name_and_is_picklable(name):
    pipeline = pickle.loads(pickle.dumps(load_pipeline(name)))
    assert pipeline.name == name
    assert pipeline.apply_defaults(Configuration(pipeline.settings_classes)).classes


@pytest.mark.parametrize("name", PIPELINES)
def test_capability_flags_match_the_overridden_methods(name):
    pipeline_class = type(load_pipeline(name))
    for method, flag in CAPABILITY_FLAGS.items():
        is_overridden = getattr(pipeline_class, method) is not getattr(Pipeline, method)
        assert is_overridden == getattr(pipeline_class, flag), method


@pytest.mark.parametrize("method", ["train", "train_boxes", "run_world_trials"])
def test_an_unsupported_operation_raises_user_error(method):
    with pytest.raises(UserError, match="The attention pipeline"):
        getattr(load_pipeline("attention"), method)(Path("data"), Path("model"), None)
