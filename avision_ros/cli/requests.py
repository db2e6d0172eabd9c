"""The options and the connection that the clients of a running pipeline share."""

import argparse
import json
from collections.abc import Callable
from typing import TYPE_CHECKING

from avision_ros.cli import options
from avision_ros.errors import UserError

if TYPE_CHECKING:
    from avision_ros.nodes.client import Client, Reply
    from avision_ros.recognition import Recogniser


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add --namespace and --timeout."""
    parser.add_argument("--namespace", default="", help="the running pipeline's namespace")
    parser.add_argument(
        "--timeout", type=float, default=10.0, metavar="S", help="the reply timeout (default: 10)"
    )
    parser.set_defaults(json=False)


def add_store(parser: argparse.ArgumentParser) -> None:
    """Add --model, which selects a store in place of a running pipeline."""
    parser.add_argument(
        "--model",
        type=options.parse_path,
        metavar="PATH",
        help="use this store directly, with no running pipeline",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    """Add --json."""
    parser.add_argument(
        "--json", action="store_true", help="print the status, position and object as JSON"
    )


def connect_client(args: argparse.Namespace) -> "Client":
    from avision_ros.nodes.client import Client

    return Client(args.namespace, args.timeout)


def open_store(args: argparse.Namespace) -> "Recogniser":
    """Open the existing store at --model for writing."""
    from avision_ros.recognition import Recogniser

    if not args.model.exists():
        raise UserError(f"{args.model} does not exist; give the path of a recognition store.")
    return Recogniser.open(args.model)


def send_request(args: argparse.Namespace, request: Callable[["Client"], "Reply"]) -> "Reply":
    """Make one request, and print and return the reply. A failure raises UserError."""
    with connect_client(args) as client:
        reply = request(client)
    if args.json:
        print(json.dumps(reply.to_dict()))
    elif reply:
        print(reply.message)
    if not reply:
        raise UserError(reply.message)
    return reply
