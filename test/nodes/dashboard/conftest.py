"""Headless Chromium, and a scripted pipeline that offers the topics and services of `explore`."""

import base64
import json
import queue
import shutil
import threading
from collections import Counter
from contextlib import ExitStack
from functools import partial

import cv2
import numpy as np
import pytest

from avision_ros.outcomes import Outcome, Status
from avision_ros.records import SECOND, Detection, Fixation, Result
from avision_ros.settings import Settings

TIMEOUT = 60  # Seconds; only a failure waits this long.
THUMBNAIL = base64.b64encode(cv2.imencode(".jpg", np.zeros((8, 8, 3), np.uint8))[1]).decode()
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def launch_browser():
    api = pytest.importorskip("playwright.sync_api", reason="the page's tests need playwright")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the page's tests need chromium on PATH")
    api.expect.set_options(timeout=1000 * TIMEOUT)
    with api.sync_playwright() as driver:
        yield lambda *flags: driver.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", *flags]
        )


@pytest.fixture(scope="module")
def browser(launch_browser):
    return launch_browser()


@pytest.fixture
def open_page(browser):
    """A function that opens an address in a new browser context. A script error fails the test."""
    errors = []

    def open_address(address, is_phone=False, **options):
        device = PHONE if is_phone else {"viewport": {"width": 1200, "height": 800}}
        page = stack.enter_context(browser.new_context(**device, **options)).new_page()
        page.set_default_timeout(1000 * TIMEOUT)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Policy" in line.text and errors.append(line.text))
        page.goto(address)
        return page

    with ExitStack() as stack:
        yield open_address
    assert not errors


@pytest.fixture
def start_dashboard(probe):
    """A function that starts the node, and returns its process and address."""
    from std_msgs.msg import String

    from avision_ros.ros.qos import LATCHED_QOS

    addresses = probe.record_topic(String, "dashboard/address", LATCHED_QOS)

    def start_node(**parameters):
        addresses.clear()
        process = probe.start_node("dashboard", **parameters)
        return process, probe.wait_until(lambda: addresses)[0].data

    return start_node


class AnyArguments(Settings, extra="allow"):
    request_id: str | None = None


class ScriptedPipeline:
    """Records each call. A teach or find request runs until `finish_request` or `cancel`.

    `select` pins `region`, or else the object whose box is nearest to the prompt.
    """

    def __init__(self, node, image):
        from std_srvs.srv import SetBool

        from avision_ros.ros.services.server import ServiceServer

        self.node, self.image, self.services = node, image, ServiceServer(node)
        self.has_head, self.is_paused, self.stamps = True, False, set()
        self.labels, self.view_ids = ["mug"], [1, 2, 3]
        self.history = [{"id": 1, "description": "teach 'mug'"}]
        self.objects = {}
        self.add_object(1, None, [200, 60, 40, 40])
        self.add_object(2, "mug", [40, 150, 40, 40])
        self._calls, self._requests, self._publishers = queue.Queue(), {}, {}
        self._cancel_counts = Counter()
        handlers = dict.fromkeys(["look", "follow", "forget", "undo", "purge"], lambda _: "Done.")
        handlers |= dict.fromkeys(["teach", "correct", "reject", "find"], self._run_request)
        for name in ("select", "deselect", "rename", "remove_view"):
            handlers[name] = getattr(self, f"_handle_{name}")
        for name, handler in handlers.items():
            self.services.offer_command(
                name, AnyArguments, partial(self._record_call, name, handler)
            )
        self.services.offer_command("cancel", AnyArguments, self._handle_cancel)
        self.services.offer_command("views", AnyArguments, self._list_views)
        self.services.offer_trigger("list", lambda: (True, json.dumps(self.labels)))
        self.services.offer_trigger("history", lambda: (True, json.dumps(self.history)))
        for name in ("hold", "pause"):
            node.create_service(SetBool, name, partial(self._handle_flag, name))
        node.create_timer(0.15, self._publish_topics)

    def add_object(self, object_id, label, box, **fields):
        record = {"id": object_id, "label": label, "score": float("nan"), "thumbnail": THUMBNAIL}
        record |= {"present": True, "verified": True, "certain": True, "selected": False}
        record |= {"position": [0.5, 0.2 * object_id, 0], "size": [0.1] * 3, "uncertainty": 0.02}
        record |= {"direction": [0.75, -0.433, -0.5], "last_seen": 95 * SECOND, "box": box}
        self.objects = self.objects | {object_id: record | fields}

    def get_call(self):
        """Return the next call's service and arguments."""
        return self._calls.get(timeout=TIMEOUT)

    def has_calls(self):
        return not self._calls.empty()

    def finish_request(self, status, message, views=()):
        """End the oldest running request."""
        next(iter(self._requests.values())).put(Outcome(status, message, views=views))

    def close(self):
        for outcomes in list(self._requests.values()):
            outcomes.put(Outcome(Status.CANCELLED, "Stopped."))
        self.services.close()

    def _record_call(self, name, handler, arguments):
        if handler == self._run_request:
            self._requests[arguments.request_id] = queue.Queue()
        self._calls.put((name, arguments.model_dump(exclude={"request_id"})))
        return handler(arguments)

    def _run_request(self, arguments):
        outcome = self._requests[arguments.request_id].get(timeout=TIMEOUT)
        del self._requests[arguments.request_id]
        return outcome

    def _handle_cancel(self, arguments):
        """The first has no effect, as when it arrives before its request."""
        self._cancel_counts[arguments.request_id] += 1
        if self._cancel_counts[arguments.request_id] == 2:
            self._calls.put(("cancel", {}))
            self._requests[arguments.request_id].put(Outcome(Status.CANCELLED, "Stopped."))

    def _handle_select(self, arguments):
        prompt = arguments.model_dump()
        if (region := prompt.get("region")) is None:
            x = (prompt.get("points") or prompt["box"])[0]
            region = min(self.objects, key=lambda key: abs(self.objects[key]["box"][0] - x))
        self.objects[region]["selected"] = True
        return Outcome(Status.SUCCEEDED, "Selected.", self._describe_object(region) | {"score": 0})

    def _handle_deselect(self, arguments):
        self.objects[arguments.region]["selected"] = False

    def _handle_rename(self, arguments):
        if arguments.new_label in self.labels:
            return Outcome(Status.INVALID_REQUEST, f"'{arguments.new_label}' is taken.")
        self.labels = [
            arguments.new_label if each == arguments.label else each for each in self.labels
        ]
        return "Renamed."

    def _handle_remove_view(self, arguments):
        self.view_ids.remove(arguments.id)
        self.history.insert(0, {"id": 2, "description": f"remove view {arguments.id}"})
        return "Removed."

    def _handle_flag(self, name, request, response):
        self._calls.put((name, request.data))
        response.success = True
        return response

    def _list_views(self, _):
        return json.dumps([{"id": each, "thumbnail": THUMBNAIL} for each in self.view_ids])

    def _describe_object(self, object_id):
        x, y, width, height = self.objects[object_id]["box"]
        contour = [[x, y], [x + width, y], [x, y + height]]
        return self.objects[object_id] | {"contour": contour}

    def _create_scene(self):
        states = zip(list(self._requests), ["collecting"] + ["queued"] * 8, strict=False)
        return {
            "stamp": 100 * SECOND,
            "frame": "map",
            "camera": {"position": [0, 0, 0], "direction": [1, 0, 0]},
            "has_head": self.has_head,
            "paused": self.is_paused,
            "gaze": {"id": 2, "reason": "asked"},
            "objects": [self._describe_object(key) for key in self.objects],
            "events": [{"stamp": 0, "kind": "named", "id": 2, "label": self.objects[2]["label"]}],
            "requests": [{"id": i, "state": s, "feedback": {"progress": 0.5}} for i, s in states],
        }

    def _publish_topics(self):
        from diagnostic_msgs.msg import DiagnosticArray
        from std_msgs.msg import String

        from avision_ros.ros.diagnostics import NodeHealth
        from avision_ros.ros.messages.conversion import create_header, create_image_message
        from avision_ros.ros.qos import LATCHED_QOS

        stamp = self.node.get_clock().now().nanoseconds
        self.stamps.add(stamp)
        visible = [entry for entry in self.objects.values() if entry["present"]]
        detections = [Detection(e["label"], 0.9, e["box"], id=e["id"]) for e in visible]
        result = Result("image", stamp, [Fixation(220, 80, 18, 1)], detections)
        namespace, held = self.node.get_namespace(), NodeHealth(0)
        held.problem = "The head is held."
        statuses = [
            held.create_status(f"{namespace}/saccade", 0),
            NodeHealth(0).create_status(f"{namespace}/retina", 9),
            NodeHealth(0).create_status("/other/attention", 0),
        ]
        image = create_image_message(create_header(stamp), self.image)
        messages = dict.fromkeys(["image", "saliency", "top_down", "retina/cortical"], image) | {
            "results": String(data=result.to_json()),
            "scene": String(data=json.dumps(self._create_scene())),
            "/diagnostics": DiagnosticArray(status=statuses),
        }
        for topic, message in messages.items():
            if topic not in self._publishers:
                qos = LATCHED_QOS if topic == "scene" else 5
                self._publishers[topic] = self.node.create_publisher(type(message), topic, qos)
            self._publishers[topic].publish(message)


@pytest.fixture
def pipeline(probe, red_disc):
    from avision_ros.ros.context import Connection

    with Connection(probe.namespace) as connection:
        scripted, is_closing = ScriptedPipeline(connection.node, red_disc), threading.Event()

        def spin_executor():
            while not is_closing.is_set():
                connection.executor.spin_once(0.1)

        thread = threading.Thread(target=spin_executor)
        thread.start()
        yield scripted
        scripted.close()
        is_closing.set()
        thread.join()
