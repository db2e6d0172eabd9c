"""`avision select`: segments one object, and pins it as the target of `teach`."""

import argparse

from avision_ros.cli import requests
from avision_ros.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for flag, text in (("--at", "a pixel on the object"), ("--cut", "a pixel that is not on it")):
        parser.add_argument(
            flag,
            type=float,
            nargs=2,
            action="append",
            default=[],
            metavar=("X", "Y"),
            help=f"{text}; may be repeated",
        )
    parser.add_argument(
        "--box", type=int, nargs=4, metavar=("X", "Y", "W", "H"), help="a box around the object"
    )
    parser.add_argument("--region", type=int, metavar="ID", help="pin or refine this object")
    requests.add_json(parser)
    requests.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if not (args.at or args.box) and args.region is None:
        raise UserError("Give --at X Y, --box X Y W H or --region ID.")
    requests.send_request(
        args, lambda client: client.select(args.at, args.cut, args.box, region=args.region)
    )
