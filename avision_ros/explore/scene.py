"""The state that belongs to one continuous stream in one fixed frame."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor

from avision_ros.errors import UserError
from avision_ros.explore.backend import RegionBackend
from avision_ros.explore.coverage import Coverage
from avision_ros.explore.gaze_policy import GazePolicy
from avision_ros.explore.map_object import MapObject
from avision_ros.explore.map_update import MapUpdater
from avision_ros.explore.object_map import ObjectMap
from avision_ros.explore.scheduler import Scheduler
from avision_ros.explore.settings import ExploreSettings


class Scene:
    """The object map with its updater, the backend's scheduler and the gaze policy."""

    def __init__(
        self,
        settings: ExploreSettings,
        backend: RegionBackend,
        executor: Executor,
        ids: Iterator[int],
        coverage: Coverage | None = None,
    ) -> None:
        self.executor = executor
        self.map = ObjectMap(settings, ids)
        self.updater = MapUpdater(self.map)
        self.scheduler = Scheduler(backend, self.updater, executor)
        self.policy = GazePolicy(self.map, coverage)

    @property
    def backend(self) -> RegionBackend:
        return self.scheduler.backend

    @property
    def visible_objects(self) -> list[MapObject]:
        """The listed objects that the last view shows."""
        return [e for e in self.map.listed_objects if e.is_present and e.track.is_visible]

    def get_object(self, object_id: int) -> MapObject:
        """Return the present object with this id. Raises UserError if there is none."""
        for entry in self.map.present_objects:
            if entry.id == object_id:
                return entry
        raise UserError(f"No object {object_id} is in the scene; it may have gone.")

    def update_labels(self, renamed: Mapping[str, str | None]) -> None:
        """Apply a library change: rename or clear labels, and verify every one again."""
        taught = set(self.backend.labels)
        for entry in self.map.objects:
            label = renamed.get(entry.label, entry.label) if entry.label else None
            if label != entry.label or label not in taught:
                entry.evidence.assign_label(label if label in taught else None, entry.score)
            entry.evidence.expire_votes()
            sessions = {key: renamed.get(old) or old for key, old in entry.sessions.items()}
            entry.sessions = {key: name for key, name in sessions.items() if name in taught}
            entry.is_certain &= entry.label is not None
            entry.has_stale_label = True
        self.map.revision += 1
        self.scheduler.discard_results()
