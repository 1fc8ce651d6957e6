"""A Chinese page links to its English twin and back, and a change to one's outline or code is made in both."""

import re
from collections import Counter

import pytest

from tests.test_doc_links import ROOT, links, parsed

CHINESE_PAGES = [ROOT / "README.zh.md", *sorted((ROOT / "docs" / "zh").glob("*.md"))]
each_page = pytest.mark.parametrize("page", CHINESE_PAGES, ids=lambda page: page.name)


def twin_of(page):
    return (page.parent / re.search(r"\[English\]\((.*?)\)", page.read_text(encoding="utf-8"))[1]).resolve()


def outline(page):
    """The headings' levels, the count of table rows and list items, and the code without its comments."""
    blocks = parsed(page)
    return (
        [block.tag for block in blocks if block.type == "heading_open"],
        Counter(block.type for block in blocks if block.type in ("tr_open", "list_item_open")),
        [re.sub(r" +# .*", "", block.content) for block in blocks if block.type == "fence"],
    )


@each_page
def test_the_english_page_links_back(page):
    assert page in {file for file, _ in links(twin_of(page))}


@each_page
def test_it_has_the_outline_and_the_code_of_the_english_page(page):
    assert outline(page) == outline(twin_of(page))
