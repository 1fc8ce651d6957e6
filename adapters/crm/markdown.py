"""Markdown as HTML that is safe to show."""

import nh3
from markdown_it import MarkdownIt

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def safe_html(markdown: str) -> str:
    return nh3.clean(_MARKDOWN.render(markdown))
