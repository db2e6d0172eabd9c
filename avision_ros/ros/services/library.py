"""The services that list and edit a library of taught objects."""

import base64
import json
from collections.abc import Callable, Mapping
from typing import Any

import cv2

from avision_ros.recognition.contents import find_renamed_labels
from avision_ros.recognition.library import ObjectLibrary
from avision_ros.recognition.samples import Sample
from avision_ros.ros.services.requests import (
    EmptyRequest,
    LabelRequest,
    RemoveViewRequest,
    RenameRequest,
    UndoRequest,
)
from avision_ros.ros.services.server import ServiceServer

_THUMBNAIL_SIZE = 96  # Pixels of the longer side.
_THUMBNAIL_QUALITY = 80


class LibraryServices:
    """Offers `list`, `history`, `views`, `forget`, `rename`, `remove_view`, `undo` and `purge`.

    Parameters
    ----------
    services : ServiceServer
    library : ObjectLibrary
    prefix : str
        Prepended to each service name.
    on_change : callable, optional
        Called after each change and before the reply. It receives a mapping from each removed
        label to its new label, or to None if it has no unique successor.
    """

    def __init__(
        self,
        services: ServiceServer,
        library: ObjectLibrary[Any],
        prefix: str = "",
        on_change: Callable[[Mapping[str, str | None]], object] | None = None,
    ) -> None:
        self._library, self._on_change = library, on_change
        services.offer_trigger(f"{prefix}list", self._list_labels)
        services.offer_trigger(f"{prefix}history", self._list_changes)
        services.offer_command(f"{prefix}views", LabelRequest, self._list_views)
        services.offer_command(f"{prefix}forget", LabelRequest, self._forget_label)
        services.offer_command(f"{prefix}rename", RenameRequest, self._rename_label)
        services.offer_command(f"{prefix}remove_view", RemoveViewRequest, self._remove_view)
        services.offer_command(f"{prefix}undo", UndoRequest, self._undo_change)
        services.offer_command(f"{prefix}purge", EmptyRequest, lambda _: library.purge())

    def _list_labels(self) -> tuple[bool, str]:
        return True, json.dumps(self._library.labels, ensure_ascii=False)

    def _list_changes(self) -> tuple[bool, str]:
        changes = [
            {"id": change.id, "time": change.time, "description": change.description}
            for change in self._library.history
        ]
        return True, json.dumps(changes, ensure_ascii=False)

    def _list_views(self, request: LabelRequest) -> str:
        return json.dumps(
            [
                {"id": view.id, "session": view.session, "thumbnail": _encode_thumbnail(view)}
                for view in self._library.list_views(request.label)
            ]
        )

    def _forget_label(self, request: LabelRequest) -> str:
        self._apply_change(lambda: self._library.forget(request.label))
        return f"Forgot '{request.label}'."

    def _rename_label(self, request: RenameRequest) -> str:
        self._apply_change(lambda: self._library.rename(request.label, request.new_label))
        return f"Renamed '{request.label}' to '{request.new_label}'."

    def _remove_view(self, request: RemoveViewRequest) -> str:
        return self._apply_change(lambda: self._library.remove_views([request.id]))

    def _undo_change(self, request: UndoRequest) -> str:
        return self._apply_change(lambda: self._library.undo(request.change_id))

    def _apply_change[Result](self, change: Callable[[], Result]) -> Result:
        before = self._library.objects
        result = change()
        if self._on_change:
            self._on_change(find_renamed_labels(before, self._library.objects))
        return result


def _encode_thumbnail(view: Sample) -> str:
    crop = view.crop()
    scale = _THUMBNAIL_SIZE / max(crop.shape[:2])
    width, height = (max(round(side * scale), 1) for side in crop.shape[1::-1])
    thumbnail = cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA)
    encoded = cv2.imencode(".jpg", thumbnail, (cv2.IMWRITE_JPEG_QUALITY, _THUMBNAIL_QUALITY))[1]
    return base64.b64encode(encoded.tobytes()).decode()
