"""The `dashboard` node: serves the pipeline's topics and services as a web page."""

import json
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.subscription import Subscription
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import String

from avision_ros.dashboard.access import AccessPolicy
from avision_ros.dashboard.image_stream import RateLimiter, encode_jpeg
from avision_ros.dashboard.queries import QueryDispatcher
from avision_ros.dashboard.requests import RequestDispatcher
from avision_ros.dashboard.server import Channel, Server
from avision_ros.dashboard.settings import DashboardSettings
from avision_ros.errors import UserError
from avision_ros.io.intensity import IntensityScaler
from avision_ros.nodes.base import StageNode
from avision_ros.nodes.client import NodeClient
from avision_ros.records import SECOND
from avision_ros.ros.diagnostics import STALE_TIMEOUT
from avision_ros.ros.messages.conversion import get_stamp
from avision_ros.ros.node_settings import DashboardNodeSettings
from avision_ros.ros.qos import LATCHED_QOS, LATEST_QOS, QUEUED_QOS
from avision_ros.ros.topics.browser_camera import BrowserCamera
from avision_ros.ros.topics.images import ImageMessage, decode_frame, resolve_camera_topics
from avision_ros.ros.topics.subscriptions import QosMatchedSubscription
from avision_ros.visualization.drawing import render_heat_map

_MAX_OVERLAY_SKEW = SECOND // 20  # With more skew, overlays visibly lag a turning head.


class DashboardNode(StageNode):
    """Serves the [dashboard](dashboard.md). It subscribes only while a browser is connected.

    - Subscribes: `image` or `image/compressed`, `results`, `scene`, `saliency`, `top_down`,
      `retina/cortical`, `/diagnostics`.
    - Publishes: `dashboard/address` (latched); with `browser_camera`, also `image`,
      `image/compressed` and `camera_info`.
    - Calls: `select`, `deselect`, `teach`, `correct`, `reject`, `find`, `cancel`, `look`, `follow`,
      `hold`, `pause`, `list`, `views`, `remove_view`, `rename`, `forget`, `history`, `undo`,
      `purge`.
    """

    OWN_SETTINGS = DashboardNodeSettings
    STAGE_SETTINGS = (DashboardSettings,)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.health.set_idle()
        self._image_subscriptions: dict[tuple[Channel, str], QosMatchedSubscription] = {}
        self._record_subscriptions: dict[Channel, Subscription] = {}
        self._rate_limiters: dict[Channel, RateLimiter] = defaultdict(RateLimiter)
        self._frames: deque[ImageMessage] = deque(maxlen=20)
        self._scaler = IntensityScaler()
        self._result: dict[str, Any] = {}
        self._result_deadline = -math.inf  # After it, frames are shown without waiting.
        self._statuses: dict[str, tuple[float, dict[str, Any]]] = {}
        self._client = NodeClient(self)
        self._requests = RequestDispatcher(
            self._client, lambda rows: self._server.publish_message("requests", rows)
        )
        self._queries = QueryDispatcher(self._client, self._create_pairing_links)
        self._library_executor = ThreadPoolExecutor(1, "library")
        self._library_future: Future[None] | None = None
        access = AccessPolicy(self.config[DashboardSettings])
        has_camera = self.config[DashboardSettings].browser_camera
        self._camera = BrowserCamera(self) if has_camera else None
        on_frame = self._camera.submit_frame if self._camera else None
        self._server: Server = Server(access, self._requests.submit, self._queries.submit, on_frame)
        self._server.publish_message(
            "requests", []
        )  # The page treats its first list as history, and hides it.
        self.address = self._server.address
        self._network_addresses = access.list_network_urls(self._server.port)
        self.create_output(String, "dashboard/address", LATCHED_QOS).publish(
            String(data=self.address)
        )
        self._log_access(access)
        self.create_steady_timer(0.5, self._update_channels)

    def close(self) -> None:
        self._client.close()
        self._requests.close()
        self._queries.close()
        self._library_executor.shutdown()
        if self._camera:
            self._camera.close()
        self._server.close()

    def _log_access(self, access: AccessPolicy) -> None:
        addresses = dict.fromkeys([self.address, *self._network_addresses])
        lines = [f"The dashboard is at {' or '.join(addresses)}"]
        if access.token_file:
            lines.append(f"Its token is in {access.token_file}")
        if access.fingerprint:
            lines.append(f"Its certificate's SHA-256 fingerprint is {access.fingerprint}")
        if self._camera:
            lines.append('Open it and press "Use this camera".')
            if not self._network_addresses:
                lines.append("To reach it from a phone, set dashboard.host to 0.0.0.0.")
        for line in lines:
            self.get_logger().info(line)

    def _create_pairing_links(self) -> dict[str, Any]:
        access = self._server.access
        return access.pairing.create_links(access.list_network_urls(self._server.port))

    def _update_channels(self) -> None:
        active_channels = self._server.subscribed_channels
        if "live" in active_channels:
            self.health.expect_input(time.monotonic())
        else:
            self.health.set_idle()
        self._subscribe_to_images(active_channels)
        self._subscribe_to_records(active_channels)
        if "live" not in active_channels:
            self._frames.clear()
        if "nodes" in active_channels:
            self._send_node_statuses()
        else:
            self._statuses.clear()
        if "library" in active_channels and (
            self._library_future is None or self._library_future.done()
        ):
            self._library_future = self._library_executor.submit(self._send_library)
        self._queries.release_abandoned_targets(self._server.page_ids, time.monotonic())

    def _subscribe_to_images(self, active_channels: frozenset[Channel]) -> None:
        raw, compressed, _ = resolve_camera_topics(self, self.config[DashboardNodeSettings].input)
        only_compressed = "live" in active_channels and not self.count_publishers(raw)
        topics: dict[Channel, tuple[type, str]] = {
            "live": (CompressedImage, compressed) if only_compressed else (Image, raw),
            "saliency": (Image, self.resolve_topic_name("saliency")),
            "top_down": (Image, self.resolve_topic_name("top_down")),
            "cortical": (Image, self.resolve_topic_name("retina/cortical")),
        }
        required = {(view, topics[view][1]) for view in active_channels & topics.keys()}
        for key in self._image_subscriptions.keys() - required:
            self._image_subscriptions.pop(key).unsubscribe()
        for subscription in self._image_subscriptions.values():
            subscription.match_publishers()
        for view, topic in required - self._image_subscriptions.keys():
            on_image = partial(self._on_image, view)
            self._image_subscriptions[view, topic] = QosMatchedSubscription(
                self, *topics[view], on_image, 3
            )

    def _subscribe_to_records(self, active_channels: frozenset[Channel]) -> None:
        topics: dict[Channel, tuple[type, str, Callable[[Any], None], Any]] = {
            "live": (String, "results", self._on_result, LATEST_QOS),
            "scene": (String, "scene", self._on_scene, LATCHED_QOS),
            "nodes": (DiagnosticArray, "/diagnostics", self._on_diagnostics, QUEUED_QOS),
        }
        for channel in self._record_subscriptions.keys() - active_channels:
            self.destroy_subscription(self._record_subscriptions.pop(channel))
        for channel in active_channels & topics.keys() - self._record_subscriptions.keys():
            self._record_subscriptions[channel] = self.create_subscription(*topics[channel])

    def _on_image(self, view: Channel, message: ImageMessage, _missed_count: int) -> None:
        if view == "live":
            self._frames.append(message)
            self._result_deadline = min(self._result_deadline, time.monotonic() + STALE_TIMEOUT)
            if not self._pair_result_with_frame() and time.monotonic() > self._result_deadline:
                self._send_live_frame(message, {})
        elif self._rate_limiters[view].try_acquire(
            time.monotonic(), self.config[DashboardSettings].side_rate
        ):
            try:
                image = decode_frame(message).image
            except UserError as error:
                self.log_warning(f"Skipped a {view} image: {error}")
                return
            self._server.publish_message(
                view,
                {},
                encode_jpeg(image if view == "cortical" else render_heat_map(image[..., 0])),
            )

    def _on_result(self, message: String) -> None:
        self._result = self._parse_record(message, "results")
        self._pair_result_with_frame()

    def _pair_result_with_frame(self) -> bool:
        """Send the latest result with the frame nearest in time; return whether there was one."""
        stamp = self._result.get("stamp")
        if not (isinstance(stamp, int) and self._frames):
            return False
        if get_stamp(self._frames[-1].header) < stamp:  # Its frame may still arrive.
            return False
        frame = min(
            reversed(self._frames), key=lambda buffered: abs(get_stamp(buffered.header) - stamp)
        )
        if abs(get_stamp(frame.header) - stamp) > _MAX_OVERLAY_SKEW:
            return False
        self._send_live_frame(frame, self._result)
        self._result, self._result_deadline = {}, math.inf
        return True

    def _send_live_frame(self, frame: ImageMessage, result: dict[str, Any]) -> None:
        if self._rate_limiters["live"].try_acquire(
            time.monotonic(), self.config[DashboardSettings].live_rate
        ):
            with self.processing(frame.header):
                image = decode_frame(frame, self._scaler).image
                size = {"width": image.shape[1], "height": image.shape[0]}
                stamp = {"frame_stamp": str(get_stamp(frame.header))}  # Too large for JavaScript.
                self._server.publish_message("live", result | size | stamp, encode_jpeg(image))

    def _on_scene(self, message: String) -> None:
        if scene := self._parse_record(message, "scene"):
            self._server.publish_message("scene", scene)

    def _parse_record(self, message: String, topic: str) -> dict[str, Any]:
        with suppress(ValueError):
            # JSON.parse rejects NaN.
            record = json.loads(message.data, parse_constant=lambda _: None)
            if isinstance(record, dict):
                return record
        self.log_warning(f"Skipped a message on {topic} that is not a JSON object.")
        return {}

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        for status in array.status:
            namespace, _, name = status.name.rpartition("/")
            if status.hardware_id == "avision_ros" and (namespace or "/") == self.get_namespace():
                values = {item.key: item.value for item in status.values}
                is_ok = status.level == status.OK
                row = values | {"name": name, "problem": "" if is_ok else status.message}
                self._statuses[name] = time.monotonic(), row

    def _send_node_statuses(self) -> None:
        stale_time = time.monotonic() - 2 * STALE_TIMEOUT
        rows = [
            row | {"silent": receive_time < stale_time}
            for _, (receive_time, row) in sorted(self._statuses.items())
        ]
        settings = self.config[DashboardSettings]
        record = {
            "namespace": self.get_namespace(),
            "nodes": rows,
            "has_joints": self.count_publishers(self.resolve_topic_name("joint_states")) > 0,
            "can_pair": bool(self._network_addresses),
            "camera": {"size": settings.camera_size, "rate": settings.camera_rate},
        }
        self._server.publish_message("nodes", record)

    def _send_library(self) -> None:
        try:
            labels, history = self._client.labels(), self._client.history()
        except UserError:
            self._server.publish_message("library", None)
        else:
            last_change = history[0] if history else None
            self._server.publish_message("library", {"labels": labels, "last_change": last_change})
