"""`avision list`: prints the label of each taught object, one per line."""

import argparse

from avision_ros.cli import requests


def add_arguments(parser: argparse.ArgumentParser) -> None:
    requests.add_store(parser)
    requests.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.model:
        from avision_ros.recognition.store import read_store

        labels = [*read_store(args.model).objects]
    else:
        with requests.connect_client(args) as client:
            labels = client.labels()
    for label in labels:
        print(label)
