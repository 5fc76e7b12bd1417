"""The links between Markdown pages."""

import re
import urllib.parse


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
