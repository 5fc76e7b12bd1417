"""The manual's links lead somewhere."""

import pathlib

import pytest

from tests.cli.links import broken_links

SOURCE = pathlib.Path(__file__).resolve().parents[2]
PAGES = sorted([*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_has_its_file_and_its_heading(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `--flag`'s use\n```sh\n# comment\n```\n"
                    "[a](#a---flags-use) [`b`](page.md#comment) [c](gone.md) `[d](code)`\n")
    assert broken_links(page) == ["page.md#comment", "gone.md"]
