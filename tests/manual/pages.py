"""The manual's pages, and the fenced blocks in them."""

import re
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(CHECKOUT)) for path in CHECKOUT.glob("docs/**/*.md"))]
GUIDES = [page for page in PAGES if page.startswith("docs/guides/")]
FENCED = re.compile(r"^ *(?:```|~~~)(\w*)(.*)\n((?:.*\n)*?) *(?:```|~~~)$", re.MULTILINE)


@dataclass
class Block:
    place: str
    language: str
    marks: dict[str, str]
    """The words after the language, such as `file=site.toml`. A rendered page does not show them."""
    text: str


def read(page):
    return (CHECKOUT / page).read_text(encoding="utf-8")


def blocks(page):
    source = read(page)
    return [
        Block(
            f"{page}:{len(source[: found.end(2)].splitlines())}",
            found[1],
            dict(mark.partition("=")[::2] for mark in found[2].split()),
            found[3],
        )
        for found in FENCED.finditer(source)
    ]


def texts(page, language):
    return [block.text for block in blocks(page) if block.language == language]


def code_spans(page):
    """What stands between single backticks, each on one line."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCED.sub("", read(page)))]
