"""A recogniser opens a store that another component also writes."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from avision_ros.recognition import Recogniser
from avision_ros.recognition.store import Store, read_store


@pytest.fixture
def store_path(tmp_path, tiny, views):
    with Recogniser.open(tmp_path / "objects.db", tiny) as recogniser:
        recogniser.teach("a", views(0, 3))
        recogniser.teach("b", views(1, 3))
    return tmp_path / "objects.db"


@pytest.mark.parametrize("has_encoding", [True, False])
def test_samples_without_vectors_are_encoded_on_load(store_path, monkeypatch, has_encoding):
    contents = read_store(store_path)
    first, second, _ = contents.objects["b"]
    stripped = contents.views[first.id]._replace(sample=replace(first, vectors=None))
    contents = replace(contents, views={**contents.views, first.id: stripped})
    if not has_encoding:
        del contents.metadata["encoding"]
    monkeypatch.setattr("avision_ros.recognition.recogniser.read_store", lambda _: contents)
    loaded = Recogniser.load(store_path).objects["b"]
    np.testing.assert_array_equal(loaded[0].vectors, first.vectors)
    assert (loaded[1] is second) == has_encoding


def test_unknown_metadata_keys_are_preserved(store_path, views, tmp_path):
    with closing(Store(store_path)) as store:
        contents = store.read()
        store.write(replace(contents, metadata=contents.metadata | {"other": {"size": 3}}), {})
    with Recogniser.open(store_path) as recogniser:
        recogniser.teach("c", views(2, 3))
        recogniser.save(tmp_path / "copy.db")
    for path in (store_path, tmp_path / "copy.db"):
        assert read_store(path).metadata["other"] == {"size": 3}
