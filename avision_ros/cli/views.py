"""`avision views`: lists the stored views of a taught object."""

import argparse
import base64

from avision_ros.cli import options, requests


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("label", metavar="LABEL", help="the object's label")
    parser.add_argument(
        "--out",
        type=options.parse_path,
        metavar="DIR",
        help="write each view to DIR/view_<id>.jpg",
    )
    requests.add_store(parser)
    requests.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    import cv2

    from avision_ros.io.files import write_files
    from avision_ros.visualization.report import format_table

    if args.model:
        from avision_ros.recognition.labels import resolve_label
        from avision_ros.recognition.samples import select_original_views
        from avision_ros.recognition.store import read_store

        objects = read_store(args.model, vectors=False).objects
        views = [
            (view.id, view.session, cv2.imencode(".jpg", view.crop())[1].tobytes())
            for view in select_original_views(objects[resolve_label(args.label, objects)])
        ]
    else:
        with requests.connect_client(args) as client:
            views = [
                (view["id"], view["session"], base64.b64decode(view["thumbnail"]))
                for view in client.views(args.label)
            ]
    if args.out:
        write_files({args.out / f"view_{view_id}.jpg": jpeg for view_id, _, jpeg in views})
    print(format_table([{"id": view_id, "session": session} for view_id, session, _ in views]))
