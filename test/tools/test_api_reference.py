from pathlib import Path

import pytest

pytest.importorskip("griffe", reason="the generator needs the `dev` extra")

import avision_ros
from avision_ros.tools.api_reference import PUBLIC_API, generate_api_reference

PAGE = Path(__file__).parents[2] / "docs" / "api.md"


def test_api_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == generate_api_reference(), "run `make docs`"


def test_api_reference_covers_every_top_level_export_except_settings():
    documented = {
        name for modules in PUBLIC_API.values() for name in modules.get("avision_ros", ())
    }
    assert documented == {name for name in avision_ros.__all__ if not name.endswith("Settings")}
