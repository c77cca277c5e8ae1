"""Every relative link in README.md and docs/ leads to a file, and to the heading that it names."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them: lower case, no punctuation, and a number after a repeated one."""
    headings = re.findall(r"(?m)^#{1,6} +(.+?) *$", prose(page))
    counts = Counter(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


def broken_links(page):
    text, broken = re.sub(r"`[^`]*`", "", prose(page)), []
    for link in re.findall(r'(?:\]\(|\b(?:src|href)=")([^)"\s]+)', text):
        parts = urlsplit(link)
        target = page.parent / unquote(parts.path) if parts.path else page
        if not parts.scheme and (
            not target.exists() or (parts.fragment and parts.fragment not in anchors(target))
        ):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text(
        "# The `map`, in 3D\n## Use\n## Use\n```sh\n# comment\n```\n"
    )
    (page := tmp_path / "page.md").write_text(
        "# Top\n[a](other.md#the-map-in-3d) [b](other.md#use-1) [c](#top) [d](https://example.org)\n"
        "`x[0](y)` [e](other.md#comment) ![f](gone.png) [g](#use)\n"
    )
    assert broken_links(page) == ["other.md#comment", "gone.png", "#use"]
