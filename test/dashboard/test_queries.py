from contextlib import closing
from types import SimpleNamespace

import pytest

from avision_ros.dashboard.queries import SELECTION_TIMEOUT, QueryDispatcher
from avision_ros.errors import UserError


class FakeClient:
    def __init__(self):
        self.pinned, self.stamp = set(), None

    def select(self, region, stamp, **_):
        self.pinned.add(region)
        self.stamp = stamp
        return SimpleNamespace(success=True, object={"id": region})

    def deselect(self, region):
        self.pinned.discard(region)


@pytest.fixture
def client():
    return FakeClient()


@pytest.fixture
def queries(client):
    with closing(QueryDispatcher(client, dict)) as instance:
        yield instance


def run_query(queries, page_id, action, **arguments):
    return queries.submit(page_id, {"action": action, **arguments}).result(30)


def test_stamp_keeps_64_bit_precision(queries, client):
    run_query(queries, "a", "select", region=1, stamp="1799327753123456789")
    assert client.stamp == 1799327753123456789


def test_new_target_unpins_the_last_unless_a_page_or_request_holds_it(queries, client):
    for page_id, region in [("a", 1), ("a", 2), ("b", 2), ("a", 3)]:
        run_query(queries, page_id, "select", region=region)
    assert client.pinned == {2, 3}
    run_query(queries, "a", "detach")
    run_query(queries, "a", "select", region=4)
    run_query(queries, "b", "deselect", region=2)
    assert client.pinned == {3, 4}


def test_target_is_released_only_after_the_selection_timeout(queries, client):
    def get_pinned(page_ids, now):
        queries.release_abandoned_targets(page_ids, now * SELECTION_TIMEOUT)
        run_query(queries, "other", "detach")  # Waits for the worker.
        return client.pinned

    run_query(queries, "a", "select", region=1)
    assert get_pinned([], 0) == get_pinned(["a"], 0.9) == get_pinned([], 1.5) == {1}
    assert not get_pinned([], 2.5)


@pytest.mark.parametrize(
    "query",
    [{"action": "purge"}, {"action": "cancel"}, {"action": "select", "points": [[0, 0]] * 33}],
)
def test_invalid_query_is_rejected(queries, query):
    with pytest.raises(UserError):
        queries.submit("a", query)
