"""Every relative link in the docs leads to a file that exists, and to a heading that it has."""

import itertools
import re
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
INDEX = ROOT / "docs" / "README.md"
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md"), *(ROOT / "examples").rglob("*.md")])


@cache
def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each relative link and image."""
    for block in parsed(page):
        for part in block.children or ():
            address = part.attrGet("href") or part.attrGet("src")
            if address and not (url := urlsplit(address)).scheme:
                yield (page.parent / unquote(url.path)).resolve() if url.path else page, unquote(url.fragment)


def anchors(page):
    """As GitHub makes them: in lower case, without punctuation, and numbered where a heading is repeated."""
    blocks, seen = parsed(page), Counter()
    for opening, heading in itertools.pairwise(blocks):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            anchor = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def broken_links(page):
    return [
        f"{file.name}#{anchor}" if anchor else file.name
        for file, anchor in links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_the_index_lists_every_page():
    listed = {file for file, _ in links(INDEX)}
    assert [page.name for page in INDEX.parent.rglob("*.md") if page != INDEX and page.resolve() not in listed] == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "# What `it` does?\n## 设置\n## 设置\n`[code](no.md)` [a](#what-it-does) [b](page.md#设置-1) [c](#gone)\n\n"
        "| Table |\n|---|\n| ![d](gone.png) [e](https://example.com/x.md) |\n",
        encoding="utf-8",
    )
    assert broken_links(page) == ["page.md#gone", "gone.png"]


@pytest.mark.parametrize("page", ["docs/contributors/architecture.md", "CONTRIBUTING.md"])
def test_every_path_that_contributors_are_sent_to_exists(page):
    paths = re.findall(r"`(\w+/[\w./]*)`", (ROOT / page).read_text(encoding="utf-8"))
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
