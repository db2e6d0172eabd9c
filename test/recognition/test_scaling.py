import tracemalloc

import numpy as np

from avision_ros.recognition import RecogniserSettings
from avision_ros.recognition.samples import Sample
from avision_ros.recognition.training import Trainer


def normalise_rows(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def test_many_objects_are_fitted_in_less_memory_than_their_vectors():
    rng, object_count, length = np.random.default_rng(0), 1000, 256
    centres = rng.standard_normal((object_count, 1, 1, length), np.float32)
    noise = rng.standard_normal((object_count, 9, 6, length), np.float32)
    vectors = normalise_rows(centres + 0.4 * noise).astype(np.float16)
    thumbnail = np.zeros((256, 3), np.uint8)
    objects = {
        str(index): [Sample(b"", thumbnail, 1.0, vectors=copies) for copies in views[:8]]
        for index, views in enumerate(vectors)
    }
    negatives = normalise_rows(rng.standard_normal((32, length), np.float32))
    trainer = Trainer(RecogniserSettings(), negatives)
    trainer.fit({"0": objects["0"]})  # imports SciPy
    tracemalloc.start()
    classifier = trainer.fit(objects)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < vectors.nbytes
    predictions = classifier.classify_vectors(vectors[::20, 8, 0].astype(np.float32), strictness=1)
    assert [prediction.label for prediction in predictions] == list(objects)[::20]
