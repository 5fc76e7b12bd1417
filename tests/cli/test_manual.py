"""The manual's links lead somewhere."""

import pathlib
import re
import urllib.parse

import pytest

SOURCE = pathlib.Path(__file__).resolve().parents[2]
PAGES = sorted([*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")])


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the project."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        url = urllib.parse.urlsplit(link)
        if not url.scheme:
            yield (page.parent / url.path).resolve() if url.path else page, url.fragment


def broken_links(page):
    return [f"{file.name}#{anchor}".rstrip("#") for file, anchor in links(page)
            if not file.exists() or (anchor and anchor not in anchors(file))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_has_its_file_and_its_heading(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `--flag`'s use\n```sh\n# comment\n```\n"
                    "[a](#a---flags-use) [`b`](page.md#comment) [c](gone.md) `[d](code)`\n")
    assert broken_links(page) == ["page.md#comment", "gone.md"]
