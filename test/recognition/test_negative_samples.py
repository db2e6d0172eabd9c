import numpy as np
import pytest

from avision_ros.recognition import FeatureExtractor
from avision_ros.recognition.negative_samples import load_negative_vectors


@pytest.fixture
def extractor(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("AVISION_CACHE", str(tmp_path / "cache"))
    return FeatureExtractor(tiny)


def test_negative_vectors_are_cached_per_descriptor(extractor, tiny, monkeypatch):
    first = load_negative_vectors(extractor)
    assert not np.array_equal(
        first, load_negative_vectors(FeatureExtractor(tiny.changed(level_light=False)))
    )
    monkeypatch.setattr(extractor, "encode_crops", None)
    np.testing.assert_array_equal(load_negative_vectors(extractor), first)


@pytest.mark.parametrize("corrupt_bytes", [lambda data: data[:-5], lambda data: bytes(len(data))])
def test_corrupt_cache_is_rebuilt(extractor, tmp_path, corrupt_bytes):
    first = load_negative_vectors(extractor)
    (file,) = tmp_path.glob("cache/strangers/*")
    file.write_bytes(corrupt_bytes(file.read_bytes()))
    np.testing.assert_array_equal(load_negative_vectors(extractor), first)
    assert file.read_bytes() == first.tobytes()


def test_unwritable_cache_is_ignored(extractor, tmp_path):
    (tmp_path / "cache").write_text("a file, not a directory")
    assert len(load_negative_vectors(extractor)) == 32
