"""Each client command calls the `Client` method of its name, with its arguments."""

from unittest.mock import call, create_autospec

import pytest

pytest.importorskip("rclpy")

from avision_ros.cli import requests
from avision_ros.cli.client_commands import CLIENT_COMMANDS
from avision_ros.cli.main import main
from avision_ros.nodes.client import Client

EXPECTED_CALLS = {
    "hold": call.hold(),
    "release": call.release(),
    "pause": call.pause(),
    "resume": call.resume(),
    "cancel": call.cancel(),
    "ask": call.ask(),
    "find mug --seconds 2": call.find("mug", 2),
    "look 7": call.look(None, region=7),
    "look --at 3 4": call.look([3, 4], region=None),
    "follow": call.follow(None),
    "deselect 7": call.deselect(7),
    "correct mug --region 7": call.correct("mug", 7),
    "reject --region 7": call.reject(7),
    "grasp egg": call.grasp("egg"),
    "forget mug": call.forget("mug"),
    "rename mug cup": call.rename("mug", "cup"),
    "remove-view 7": call.remove_view(7),
    "undo": call.undo(),
    "purge": call.purge(),
}


@pytest.fixture
def client(monkeypatch):
    client = create_autospec(Client, instance=True)
    client.__enter__.return_value = client
    monkeypatch.setattr(requests, "connect_client", lambda _: client)
    return client


@pytest.mark.parametrize("command_line", EXPECTED_CALLS)
def test_command_calls_the_client(client, command_line):
    assert main(command_line.split()) == 0
    assert client.method_calls == [EXPECTED_CALLS[command_line]]


def test_every_client_command_has_an_expected_call():
    assert {command_line.split()[0] for command_line in EXPECTED_CALLS} == CLIENT_COMMANDS.keys()


@pytest.mark.parametrize(("name", "expected_code"), [("ask", 0), ("hold", 2)])
def test_negative_reply_is_an_error_unless_the_command_is_a_query(client, name, expected_code):
    reply = getattr(client, name).return_value
    reply.message, reply.__bool__.return_value = "unknown", False
    assert main([name]) == expected_code
