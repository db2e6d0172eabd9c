"""Renders Unicode text with the installed fonts; OpenCV 4 renders only ASCII.

Matplotlib's font manager lists the fonts and their character maps. It is slow to import, so it is
not used for ASCII text if Pillow finds the default font.
"""

import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from avision_ros.records import Image

Colour = tuple[int, int, int]  # Blue, green, red.

_MAX_TEXT_LENGTH = 200
_NONCHARACTER = 0x10FFFF  # Mapped only by "last resort" fonts, whose glyphs are placeholders.

_load_font = cache(ImageFont.truetype)


@lru_cache(maxsize=512)
def render_text(text: str, size: int, foreground: Colour, background: Colour) -> Image:
    """Render one line of text. A character that no font has is shown as its code point.

    Parameters
    ----------
    text : str
        Truncated to 200 characters.
    size : int
        Font size in pixels.
    foreground, background : (blue, green, red)

    Returns
    -------
    ndarray of uint8, shape (round(1.3 * size), width, 3)
        Cached and read-only.
    """
    line = " ".join(text.split())[:_MAX_TEXT_LENGTH]
    runs = [(run, _load_font(file, size)) for run, file in split_font_runs(line)]
    left = margin = max(2, size // 4)
    width = round(sum(font.getlength(run) for run, font in runs)) + 2 * margin
    image = Pillow.new("RGB", (width, round(1.3 * size)), background)
    for run, font in runs:
        ImageDraw.Draw(image).text((left, size), run, fill=foreground, font=font, anchor="ls")
        left += round(font.getlength(run))
    return np.asarray(image)


def apply_fallback_fonts(figure: Any) -> None:
    """Add fallback font families to each text of a Matplotlib `figure` that needs them.

    A character that no font has is replaced by its code point.
    """
    from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
    from matplotlib.text import Text

    default_font = get_font(findfont(FontProperties()))
    tick_labels = {axis: axis.get_ticklabels() for a in figure.axes for axis in (a.xaxis, a.yaxis)}
    changed_texts = set()
    for text in figure.findobj(Text):
        if all(c == "\n" or default_font.get_char_index(ord(c)) for c in text.get_text()):
            continue
        lines = [split_font_runs(line) for line in text.get_text().splitlines()]
        files = sorted({file for runs in lines for _, file in runs})
        for file in files:
            fontManager.addfont(file)
        families = [get_font(file).family_name for file in files]
        text.set_fontfamily([default_font.family_name, *families])
        text.set_text("\n".join("".join(run for run, _ in runs) for runs in lines))
        changed_texts.add(text)
    for axis, labels in tick_labels.items():
        if changed_texts.intersection(labels):  # The formatter would restore the original text.
            axis.set_ticks(axis.get_ticklocs(), [label.get_text() for label in labels])


def split_font_runs(text: str) -> list[tuple[str, str]]:
    """Split `text` into (substring, font file) runs, escaping characters that no font has."""
    characters = unicodedata.normalize("NFC", text)  # macOS file names are NFD.
    escaped = "".join(c if _find_font_file(c) else ascii(c)[1:-1] for c in characters)
    return [("".join(run), str(file)) for file, run in groupby(escaped, _find_font_file)]


@cache
def _find_font_file(character: str) -> str | None:
    if character.isascii():
        return _find_default_font_file() if character.isprintable() else None
    return next((f for f in _list_font_files() if ord(character) in _read_code_points(f)), None)


@cache
def _find_default_font_file() -> str:
    """Return the system's DejaVu Sans, or else the copy that Matplotlib ships."""
    with suppress(OSError):
        return str(ImageFont.truetype("DejaVuSans.ttf").path)
    from matplotlib.font_manager import findfont

    return str(findfont("DejaVu Sans"))


@cache
def _list_font_files() -> list[str]:
    """Return the default font, then the installed ones: regular before bold, sans before serif."""
    # Unlike `fontManager`, which is cached on disk, this includes recently installed fonts.
    from matplotlib.font_manager import findSystemFonts, get_font

    ranks = {}
    for file in findSystemFonts():
        with suppress(OSError, RuntimeError):  # FreeType rejects bitmap fonts, such as emoji.
            font = get_font(file)
            if font.scalable and not font.get_char_index(_NONCHARACTER):
                is_regular = font.style_name in ("Regular", "Book")
                ranks[file] = not is_regular, "Sans" not in font.family_name, file
    return [_find_default_font_file(), *sorted(ranks, key=ranks.__getitem__)]


@cache
def _read_code_points(file: str) -> frozenset[int]:
    from matplotlib.font_manager import get_font

    return frozenset(get_font(file).get_charmap())
