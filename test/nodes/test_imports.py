"""Nodes are imported by computed name, and must not load slow libraries that they do not use."""

import ast
import inspect
import pkgutil
import subprocess
import sys

import pytest

pytest.importorskip("rclpy")

from rclpy.node import Node

from avision_ros import nodes
from avision_ros.nodes.base import StageNode
from avision_ros.resources import get_share_directory
from avision_ros.ros.launch_graph.node_classes import load_node_class
from avision_ros.ros.node_settings import NODE_SETTINGS

NODE_NAMES = sorted(settings.section for settings in NODE_SETTINGS)


def list_assigned_attributes(cls):
    return {
        node.attr
        for node in ast.walk(ast.parse(inspect.getsource(cls)))
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    }


@pytest.mark.parametrize("name", NODE_NAMES)
def test_node_is_imported_by_its_name(name):
    node_class = load_node_class(name)
    assert issubclass(node_class, StageNode)
    assert node_class.OWN_SETTINGS.section == name


@pytest.mark.parametrize("name", NODE_NAMES)
def test_node_does_not_overwrite_rclpy_attributes(name):
    reserved = list_assigned_attributes(Node) | set(dir(Node))
    classes = load_node_class(name).__mro__
    for cls in classes[: classes.index(Node)]:
        assert not list_assigned_attributes(cls) & reserved


def test_every_node_has_a_module_and_an_executable():
    modules = {module.name for module in pkgutil.iter_modules(nodes.__path__)}
    assert modules == {*NODE_NAMES, "base", "client"}
    setup = ast.parse((get_share_directory() / "setup.py").read_text(encoding="utf-8"))
    (executables,) = (
        ast.literal_eval(statement.value)
        for statement in setup.body
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "NODES"
    )
    assert sorted(executables) == NODE_NAMES


@pytest.mark.parametrize(
    ("modules", "forbidden"),
    [
        (["ros.launch_graph.json_export"], {"numpy", "rclpy"}),
        (["ros.launch_graph.executable"], {"numpy"}),
        (
            [
                f"nodes.{name}"
                for name in ("camera", "saccade", "features", "recogniser", "dashboard")
            ],
            {"numba", "scipy", "torch"},
        ),
    ],
)
def test_module_does_not_import_unused_slow_libraries(modules, forbidden):
    names = ", ".join(f"avision_ros.{module}" for module in modules)
    script = f"import sys, avision_ros.threads, {names}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not forbidden.intersection(loaded)
