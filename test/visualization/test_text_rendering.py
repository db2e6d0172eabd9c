import unicodedata
from pathlib import Path

import matplotlib
import pytest
from matplotlib import font_manager
from PIL import ImageFont

from avision_ros.visualization import text_rendering
from avision_ros.visualization.report import Report
from avision_ros.visualization.text_rendering import render_text, split_font_runs

FOREGROUND, BACKGROUND = (0, 0, 0), (255, 255, 255)


@pytest.mark.parametrize(
    "pair", [("杯子", "玉米"), ("чашка", "ложка"), ("कप", "जग"), ("كوب", "قلم")]
)
def test_non_latin_labels_render_distinctly(pair):
    first, second = (render_text(label, 14, FOREGROUND, BACKGROUND) for label in pair)
    assert first.tobytes() != second.tobytes()


@pytest.mark.filterwarnings("error:Glyph")
def test_plot_has_no_missing_glyphs(tmp_path):
    with Report("", tmp_path).add_plot("bars", "") as axes:
        axes.bar(["杯子", "cup"], [1, -2], label="ถ้วย")
        axes.set_title("玉米\ncorn")
        axes.legend()
    assert axes.get_xticklabels()[0].get_text() in ("杯子", r"\u676f\u5b50")


def test_only_characters_without_a_font_are_escaped():
    ((text, _),) = split_font_runs(unicodedata.normalize("NFD", "café \U0010fffd"))
    assert text == r"café \U0010fffd"


@pytest.fixture
def clear_font_caches():
    def clear_caches():
        for name in ("_find_font_file", "_find_default_font_file", "_list_font_files"):
            getattr(text_rendering, name).cache_clear()

    clear_caches()
    yield
    clear_caches()


@pytest.mark.usefixtures("clear_font_caches")
def test_any_installed_font_is_a_fallback_and_invalid_files_are_skipped(monkeypatch, tmp_path):
    (tmp_path / "invalid.ttf").write_text("not a font")
    directory = Path(matplotlib.get_data_path(), "fonts", "ttf")
    names = ("STIXGeneralBol.ttf", "STIXGeneral.ttf")
    files = [tmp_path / "invalid.ttf", *directory.glob("Last*"), *(directory / n for n in names)]
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: list(map(str, files)))
    assert [(text, Path(file).stem) for text, file in split_font_runs("éの杯")] == [
        ("é", "DejaVuSans"),
        ("の", "STIXGeneral"),
        (r"\u676f", "DejaVuSans"),
    ]


@pytest.mark.usefixtures("clear_font_caches")
def test_matplotlib_supplies_the_default_font_on_a_system_without_fonts(monkeypatch):
    def raise_missing_font(_name):
        raise OSError

    monkeypatch.setattr(ImageFont, "truetype", raise_missing_font)
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    ((text, file),) = split_font_runs("cup чашка")
    assert (text, Path(file).name) == ("cup чашка", "DejaVuSans.ttf")
