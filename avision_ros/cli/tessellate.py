"""`avision tessellate`: generates the node positions of a new retina."""

import argparse

from avision_ros.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", type=int, metavar="NODES", help="4196 for 4k, 50000 for 50k")
    parser.add_argument(
        "--out", type=options.parse_path, required=True, metavar="FILE", help="such as eye.npz"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a tessellation in FILE")
    parser.add_argument(
        "--fovea", type=float, default=0.1, help="the fovea's fraction of the radius (default: 0.1)"
    )
    parser.add_argument(
        "--iterations", type=int, default=20_000, help="annealing iterations (default: 20000)"
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed (default: 0)")


def run(args: argparse.Namespace) -> None:
    from avision_ros.errors import UserError
    from avision_ros.retina import Tessellation

    Tessellation.check_savable(args.out)
    if args.out.exists() and not args.overwrite:
        raise UserError(f"{args.out} exists; choose another file or add --overwrite.")
    tessellation = Tessellation.generate(args.nodes, args.fovea, args.iterations, args.seed)
    tessellation.save(args.out)
    print(
        f"Wrote {len(tessellation):,} nodes, {tessellation.compute_unevenness():.1%} uneven. "
        f"Use them with --set tessellation={args.out}"
    )
