"""Keeps the named objects of a persistent frame, and the next object id, across restarts."""

import logging
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from avision_ros.errors import UserError
from avision_ros.explore.map_object import MapObject, Surface
from avision_ros.explore.position import Position, Ray
from avision_ros.explore.template import Template
from avision_ros.explore.tracker import Track
from avision_ros.io.model_files import load_model, report_invalid_model, save_model
from avision_ros.records import Array

_log = logging.getLogger(__name__)

_KIND, _VERSION = "object map", 1
_ID_BLOCK = 1000  # Ids are reserved before use, so that a killed process cannot cause a reuse.

type _StoredObject = tuple[dict[str, Any], dict[str, Array]]


class MapFile:
    """An iterator of ids, and the stored objects of each frame.

    Parameters
    ----------
    path : Path or None
        None keeps everything in memory.

    Raises
    ------
    UserError
        If `path` is damaged, or is another kind of file.
    """

    def __init__(self, path: Path | None) -> None:
        self._path, self._next_id = path, 1
        self._objects: list[_StoredObject] = []
        if path and path.exists():
            meta, arrays = load_model(path, _KIND, _VERSION)
            with report_invalid_model(path):
                self._next_id = int(meta["next_id"])
                for index, record in enumerate(meta["objects"]):
                    prefix = f"{index}_"
                    own = {
                        k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)
                    }
                    _decode_object(record, own)
                    self._objects.append((record, own))
        self._reserved_id = self._next_id

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> int:
        if self._next_id >= self._reserved_id:
            self._reserved_id = self._next_id + _ID_BLOCK
            self.save()
        self._next_id += 1
        return self._next_id - 1

    def load_objects(self, frame: str) -> list[MapObject]:
        """Return the objects that are stored for `frame`, marked unverified."""
        return [_decode_object(*stored) for stored in self._objects if stored[0]["frame"] == frame]

    def store_objects(self, frame: str, entries: Sequence[MapObject]) -> None:
        """Replace the objects of `frame` with the named and present ones of `entries`."""
        self._objects = [stored for stored in self._objects if stored[0]["frame"] != frame]
        self._objects += [_encode_object(e, frame) for e in entries if e.label and e.is_present]

    def save(self) -> None:
        """Write the file atomically. A failure is logged, since the in-memory map remains valid."""
        if self._path is None:
            return
        meta = {"next_id": self._reserved_id, "objects": [record for record, _ in self._objects]}
        arrays = {
            f"{index}_{name}": array
            for index, (_, own) in enumerate(self._objects)
            for name, array in own.items()
        }
        try:
            save_model(self._path, _KIND, _VERSION, meta, arrays)
        except UserError as error:
            _log.warning("The object map is not saved: %s", error)

    def close(self) -> None:
        """Save, and release the ids that were reserved but not used."""
        self._reserved_id = self._next_id
        self.save()


def _encode_object(entry: MapObject, frame: str) -> _StoredObject:
    estimate, ray = entry.rest_estimate, entry.rest_estimate.rays[-1]
    record = {
        "frame": frame,
        "id": entry.id,
        "label": entry.label,
        "score": entry.score,
        "last_seen": entry.last_stamp,
        "has_depth": estimate.has_depth,
        "noise": ray.noise,
    }
    arrays = {"position": estimate.point, "covariance": estimate.covariance, "origin": ray.origin}
    for prefix, part in (("template", entry.track.template), ("surface", entry.surface)):
        arrays |= {f"{prefix}_{f.name}": np.asarray(getattr(part, f.name)) for f in fields(part)}
    return record, arrays


def _decode_object(record: dict[str, Any], arrays: dict[str, Array]) -> MapObject:
    def read_fields(prefix: str, part: type) -> dict[str, Any]:
        values = {field.name: arrays[f"{prefix}_{field.name}"] for field in fields(part)}
        return {name: value if value.ndim else value.item() for name, value in values.items()}

    point, origin = arrays["position"], arrays["origin"]
    distance = float(np.linalg.norm(point - origin))
    ray = Ray(origin, (point - origin) / distance, record["noise"], distance)
    rays = (ray if record["has_depth"] else ray._replace(distance=None),)
    estimate = Position(point, arrays["covariance"], rays)
    track = Track(Template(**read_fields("template", Template)), point)
    entry = MapObject(
        record["id"], track, estimate, estimate, Surface(**read_fields("surface", Surface))
    )
    entry.evidence.assign_label(record["label"], record["score"])
    # `sessions` stays empty: the object or the store may have been replaced since the save.
    entry.last_stamp = record["last_seen"]
    entry.is_verified, entry.is_announced, entry.has_stale_label = False, True, True
    return entry
