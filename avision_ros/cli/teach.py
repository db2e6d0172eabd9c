"""`avision teach`: adds views of an object to a running pipeline's store."""

import argparse

from avision_ros.cli import requests


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "label", metavar="LABEL", help="the label of the object just selected or brought into view"
    )
    target_group = parser.add_mutually_exclusive_group()
    target_group.add_argument(
        "--box",
        type=int,
        nargs=4,
        metavar=("X", "Y", "W", "H"),
        help="teach the object in this box",
    )
    target_group.add_argument(
        "--at", type=float, nargs=2, metavar=("X", "Y"), help="teach the object at this pixel"
    )
    target_group.add_argument("--centre", action="store_true", help="teach the centre of the image")
    target_group.add_argument(
        "--region", type=int, metavar="ID", help="teach the object with this id"
    )
    parser.add_argument(
        "--seconds", type=float, metavar="S", help="the duration of view collection"
    )
    requests.add_json(parser)
    requests.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    target = {"box": args.box, "centre": args.centre, "region": args.region, "point": args.at}
    requests.send_request(
        args, lambda client: client.teach(args.label, seconds=args.seconds, **target)
    )
