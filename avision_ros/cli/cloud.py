"""`avision cloud`: gets the point cloud of an object in the map."""

import argparse

from avision_ros.cli import options, requests
from avision_ros.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("label", nargs="?", metavar="LABEL", help="the object's label")
    target.add_argument("--region", type=int, metavar="ID", help="from 'avision scene'")
    parser.add_argument(
        "--out", type=options.parse_path, metavar="FILE", help="write the cloud to this PLY file"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")
    requests.add_json(parser)
    requests.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.out and args.out.is_file() and not args.overwrite:
        raise UserError(f"{args.out} exists; give another path, or --overwrite.")
    reply = requests.send_request(args, lambda client: client.cloud(args.label, region=args.region))
    if args.out:
        from avision_ros.io.point_clouds import write_ply

        write_ply(args.out, reply.details["points"], reply.details["colours"], reply.frame)
