"""A disk cache of feature vectors, so that a repeated or resumed run does not re-encode."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from avision_ros.errors import UserError
from avision_ros.experiments.recognition.held_out_illumination import HELD_OUT_CHANGES
from avision_ros.io.cache import get_cache_directory
from avision_ros.io.images import read_image
from avision_ros.recognition import FeatureExtractor, Recogniser
from avision_ros.recognition.crops import downscale_crop
from avision_ros.recognition.illumination import CHANGES
from avision_ros.recognition.samples import Sample
from avision_ros.records import Array, Image

UNCHANGED = "unchanged"

_ILLUMINATION_CHANGES = CHANGES | HELD_OUT_CHANGES


def read_crop(path: Path, illumination: str = UNCHANGED) -> Image:
    """Read the image at `path` as a crop, under the illumination change named `illumination`."""
    image = read_image(path)
    return downscale_crop(
        image if illumination == UNCHANGED else _ILLUMINATION_CHANGES[illumination](image)
    )


def encode_files(
    extractor: FeatureExtractor, paths: Sequence[Path], illumination: str = UNCHANGED
) -> Array:
    """Return the float32 vector of each image in `paths`, under the named `illumination`."""

    def encode_file(path: Path) -> Array:
        return extractor.encode_crop(read_crop(path, illumination))

    stats = ((path.resolve(), path.stat()) for path in paths)
    keys = [f"{path!a} {stat.st_size} {stat.st_mtime_ns} {illumination}" for path, stat in stats]
    rows = _get_or_compute_vectors(extractor, keys, [partial(encode_file, path) for path in paths])
    return np.array(rows).astype(np.float32)


def encode_samples(recogniser: Recogniser, samples: Sequence[Sample]) -> list[Sample]:
    """Return `samples` as `recogniser` would encode them, using the cache."""

    def encode_sample(sample: Sample) -> Array:
        return np.asarray(recogniser.encode_sample(sample).vectors)

    extractor, copies = recogniser.extractor, recogniser.settings.training_copies
    keys = [f"{hashlib.sha256(sample.file).hexdigest()} {copies}" for sample in samples]
    rows = _get_or_compute_vectors(
        extractor, keys, [partial(encode_sample, sample) for sample in samples]
    )
    return [
        replace(sample, vectors=row.reshape(-1, extractor.vector_length))
        for sample, row in zip(samples, rows, strict=True)
    ]


def _get_or_compute_vectors(
    extractor: FeatureExtractor, keys: Sequence[str], factories: Sequence[Callable[[], Array]]
) -> list[Array]:
    path = get_cache_directory() / "features" / f"{extractor.descriptor}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, data BLOB)")
            blobs, new = [], []
            for key, factory in zip(keys, factories, strict=True):
                row = database.execute("SELECT data FROM vectors WHERE key = ?", [key]).fetchone()
                blobs.append(row[0] if row else factory().astype("<f2").tobytes())
                if not row:
                    new.append((key, blobs[-1]))
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", new)
    except sqlite3.Error as error:
        raise UserError(f"Cannot use the cache {path}: {error}; free space or delete it.") from None
    return [np.frombuffer(blob, "<f2") for blob in blobs]
