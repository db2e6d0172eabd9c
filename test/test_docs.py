"""The manual's links, module paths and `avision` command lines are valid."""

import re
import shlex
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from avision_ros.cli.main import parse_arguments
from avision_ros.errors import UserError

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("test/**/*.md")])
COMMAND_PATTERN = re.compile(r"^\s*(?:ros2 run avision_ros |\S*/)?avision (.*)", re.MULTILINE)
MODULE_PATH_PATTERN = re.compile(r"[\w/]+\.py")

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@cache
def parse_blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def list_inline_tokens(page):
    return [token for block in parse_blocks(page) for token in block.children or ()]


def compute_anchors(page):
    """Return the anchor that GitHub generates for each heading."""
    slugs = []
    for opening, heading in zip(parse_blocks(page), parse_blocks(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(token.content for token in heading.children)
            slugs.append(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-"))
    return {
        f"{slug}-{repeat_count}" if (repeat_count := slugs[:index].count(slug)) else slug
        for index, slug in enumerate(slugs)
    }


def find_broken_links(page):
    def is_valid(link):
        target = page.parent / unquote(link.path) if link.path else page
        if link.fragment and target.suffix == ".md" and target.exists():
            return unquote(link.fragment) in compute_anchors(target)
        return target.exists()

    urls = [token.attrGet("href") or token.attrGet("src") for token in list_inline_tokens(page)]
    links = map(urlsplit, filter(None, urls))
    return [link.geturl() for link in links if not link.scheme and not is_valid(link)]


def find_missing_modules(page):
    """Return the `*.py` paths in inline code that match no file in the repository or package."""
    spans = (token.content for token in list_inline_tokens(page) if token.type == "code_inline")
    return [
        path
        for path in filter(MODULE_PATH_PATTERN.fullmatch, spans)
        if not (ROOT / path).exists() and not any((ROOT / "avision_ros").rglob(path))
    ]


def find_invalid_commands(page):
    """Return the error for each `avision` command line in the page's code blocks."""
    blocks = (block for block in parse_blocks(page) if block.type in ("fence", "code_block"))
    code = "".join(block.content for block in blocks)
    errors = {}
    for line in COMMAND_PATTERN.findall(code.replace("\\\n", " ")):
        try:
            parse_arguments(shlex.split(line, comments=True))
        except UserError as error:
            errors[line] = str(error)
    return errors


@for_each_page
def test_links_resolve(page):
    assert find_broken_links(page) == []


@for_each_page
def test_module_paths_exist(page):
    assert find_missing_modules(page) == []


@for_each_page
def test_command_lines_parse(page):
    assert find_invalid_commands(page) == {}


def test_checks_detect_errors_in_a_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `top`.\n## Twice\n## Twice\n"
        "[a](#the-top) [b](page.md#twice-1) [c](https://example.org/x) `[d](code.md)`\n"
        "[e](page.md#bottom) ![f](missing.jpg) `setup.py` `cli/main.py` `cli/missing.py`\n"
        "```bash\n"
        "# bottom\n"
        "avision run attention \\\n  'a b.mp4' --out out  # --comment\n"
        "ros2 run avision_ros avision teach\n"
        "avision walk\n"
        "```\n"
    )
    assert find_broken_links(page) == ["page.md#bottom", "missing.jpg"]
    assert find_missing_modules(page) == ["cli/missing.py"]
    assert list(find_invalid_commands(page)) == ["teach", "walk"]
