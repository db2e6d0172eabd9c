"""`avision history`: lists the changes that `undo` can revert, newest first."""

import argparse
import time

from avision_ros.cli import requests


def add_arguments(parser: argparse.ArgumentParser) -> None:
    requests.add_store(parser)
    requests.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.model:
        from avision_ros.recognition.store import read_store

        history = read_store(args.model, vectors=False).history
        changes = [(change.time, change.description) for change in reversed(history)]
    else:
        with requests.connect_client(args) as client:
            changes = [(change["time"], change["description"]) for change in client.history()]
    for seconds, description in changes:
        print(time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)), description, sep="  ")
    if not changes:
        print("There is nothing to undo.")
