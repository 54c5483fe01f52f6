"""The manual's pages, parsed."""

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def spans(page):
    return [span for token in tokens(page) for span in token.children or ()]


def blocks(page, language):
    """Each with the line of its opening fence."""
    fences = (token for token in tokens(page) if token.type == "fence" and token.info == language)
    return [(fence.map[0] + 1, fence.content) for fence in fences]


def links(page):
    found = [span.attrs.get("href") or span.attrs.get("src") for span in spans(page)]
    found += re.findall(r'<img src="(.*?)"', page.read_text(encoding="utf-8"))
    return [link for link in found if link and "://" not in link]


def anchors(page):
    """As GitHub makes them."""
    pairs = zip(tokens(page), tokens(page)[1:], strict=False)
    headings = (text.content for tag, text in pairs if tag.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def name(page):
    return page.relative_to(ROOT).as_posix()
