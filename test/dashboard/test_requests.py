import queue
import threading
from types import SimpleNamespace

import pytest

from avision_ros.dashboard.requests import MAX_PENDING_COUNT, RequestDispatcher
from avision_ros.errors import UserError
from avision_ros.outcomes import Status


def create_reply(status, message):
    success = status is Status.SUCCEEDED
    return SimpleNamespace(success=success, status=status, message=message, views=(), object=None)


class FakeClient:
    def __init__(self):
        self.is_cancelled, self.request_ids = threading.Event(), []

    def find(self, label, request_id):
        self.request_ids.append(request_id)
        assert self.is_cancelled.wait(30)
        return create_reply(Status.CANCELLED, f"Stopped looking for {label}.")

    def hold(self):
        return create_reply(Status.SUCCEEDED, "held")

    def forget(self, label):
        raise UserError(f"Unknown object {label}.")


@pytest.fixture
def harness():
    client, changes = FakeClient(), queue.Queue()
    requests = RequestDispatcher(client, changes.put)

    def get_reply(**request):
        requests.submit(request)
        while True:
            for row in changes.get(timeout=30):
                if row["action"] == request["action"] and row["state"] != "running":
                    return row["state"], row["message"]

    yield SimpleNamespace(client=client, submit=requests.submit, get_reply=get_reply)
    client.is_cancelled.set()
    requests.close()


def test_long_requests_are_limited_and_never_delay_a_hold(harness):
    for _ in range(MAX_PENDING_COUNT):
        harness.submit({"action": "find", "label": "mug"})
    assert "wait for one" in harness.get_reply(action="find", label="mug")[1]
    assert harness.get_reply(action="hold") == ("done", "held")


def test_request_id_is_idempotent_and_cancellation_is_reported_as_stopped(harness):
    request = {"action": "find", "label": "mug", "id": "a"}
    harness.submit(request)
    harness.client.is_cancelled.set()
    assert harness.get_reply(**request) == ("stopped", "Stopped looking for mug.")
    assert harness.client.request_ids == ["a"]


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        ({"action": "forget", "label": "mug"}, "Unknown object mug."),
        ({"action": "close"}, "Unknown action"),
        ({"action": "find"}, "'label' is missing"),
        ({"action": "forget", "label": "mug\0 of tea"}, "label cannot be"),
        ({"action": "look", "point": [1, float("nan")]}, "finite"),
        ({"action": "follow", "region": 2**70}, "region cannot be"),
    ],
)
def test_rejected_request_reports_its_cause(harness, request_, reason):
    state, message = harness.get_reply(**request_)
    assert state == "refused"
    assert reason in message
