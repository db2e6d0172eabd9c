"""The commands that send one request to a running pipeline, or make one edit to a store."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from avision_ros.cli import requests

if TYPE_CHECKING:
    from avision_ros.nodes.client import Client, Reply
    from avision_ros.recognition import Recogniser

type ArgumentAdder = Callable[[argparse.ArgumentParser], object]


@dataclass(frozen=True)
class ClientCommand:
    """A command that makes one call of `Client` and prints the reply.

    Attributes
    ----------
    send : callable
        Makes the request from the parsed arguments.
    arguments : tuple of callable
        Each adds arguments to the parser, before those that all requests share.
    edit_store : callable, optional
        Makes the same change in a store, and returns a message. It enables --model.
    is_query : bool
        Whether a negative reply, such as "unknown", is printed as a result with exit code 0.
    """

    send: Callable[["Client", argparse.Namespace], "Reply"]
    arguments: tuple[ArgumentAdder, ...] = ()
    edit_store: Callable[["Recogniser", argparse.Namespace], str] | None = None
    is_query: bool = False

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        for add_argument in self.arguments:
            add_argument(parser)
        if self.edit_store:
            requests.add_store(parser)
        requests.add_arguments(parser)

    def run(self, args: argparse.Namespace) -> None:
        if self.edit_store and args.model:
            with requests.open_store(args) as store:
                message = self.edit_store(store, args)
            print(message)
        elif self.is_query:
            with requests.connect_client(args) as client:
                print(self.send(client, args).message)
        else:
            requests.send_request(args, lambda client: self.send(client, args))


def _declare_argument(name: str, **options: Any) -> ArgumentAdder:
    return lambda parser: parser.add_argument(name, **options)


def _declare_label(help_text: str) -> ArgumentAdder:
    return _declare_argument("label", metavar="LABEL", help=help_text)


def _declare_id(name: str, help_text: str, **options: Any) -> ArgumentAdder:
    return _declare_argument(name, type=int, metavar="ID", help=help_text, **options)


def _add_look_target(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("region", type=int, nargs="?", metavar="ID", help="from 'avision scene'")
    target.add_argument("--at", type=float, nargs=2, metavar=("X", "Y"), help="a pixel position")


def _forget_label(store: "Recogniser", args: argparse.Namespace) -> str:
    store.forget(args.label)
    return f"Forgot '{args.label}'."


def _rename_label(store: "Recogniser", args: argparse.Namespace) -> str:
    store.rename(args.label, args.new_label)
    return f"Renamed '{args.label}' to '{args.new_label}'."


CLIENT_COMMANDS = {
    "hold": ClientCommand(lambda client, _: client.hold()),
    "release": ClientCommand(lambda client, _: client.release()),
    "pause": ClientCommand(lambda client, _: client.pause()),
    "resume": ClientCommand(lambda client, _: client.resume()),
    "cancel": ClientCommand(lambda client, _: client.cancel()),
    "ask": ClientCommand(lambda client, _: client.ask(), is_query=True),
    "find": ClientCommand(
        lambda client, args: client.find(args.label, args.seconds),
        (
            _declare_label("the object's label, such as mug"),
            _declare_argument("--seconds", type=float, metavar="S", help="the search timeout"),
            requests.add_json,
        ),
    ),
    "look": ClientCommand(
        lambda client, args: client.look(args.at, region=args.region), (_add_look_target,)
    ),
    "follow": ClientCommand(
        lambda client, args: client.follow(args.region),
        (_declare_id("region", "from 'avision scene'; omit it to stop following", nargs="?"),),
    ),
    "deselect": ClientCommand(
        lambda client, args: client.deselect(args.region),
        (_declare_id("region", "from 'avision select'"),),
    ),
    "correct": ClientCommand(
        lambda client, args: client.correct(args.label, args.region),
        (
            _declare_label("the correct label"),
            _declare_id("--region", "the object to relabel (default: the one in focus)"),
        ),
    ),
    "reject": ClientCommand(
        lambda client, args: client.reject(args.region),
        (_declare_id("--region", "the mislabelled object (default: that of the last 'ask')"),),
    ),
    "grasp": ClientCommand(
        lambda client, args: client.grasp(args.label),
        (_declare_label("the object's label, such as egg"), requests.add_json),
    ),
    "forget": ClientCommand(
        lambda client, args: client.forget(args.label),
        (_declare_label("the object to remove"),),
        edit_store=_forget_label,
    ),
    "rename": ClientCommand(
        lambda client, args: client.rename(args.label, args.new_label),
        (
            _declare_label("the current label"),
            _declare_argument("new_label", metavar="NEW_LABEL", help="the label that replaces it"),
        ),
        edit_store=_rename_label,
    ),
    "remove-view": ClientCommand(
        lambda client, args: client.remove_view(args.view_id),
        (_declare_id("view_id", "from 'avision views'"),),
        edit_store=lambda store, args: store.remove_views([args.view_id]),
    ),
    "undo": ClientCommand(
        lambda client, _: client.undo(), edit_store=lambda store, _: store.undo()
    ),
    "purge": ClientCommand(
        lambda client, _: client.purge(), edit_store=lambda store, _: store.purge()
    ),
}
