"""The manual's links, and its index."""

import re
from collections.abc import Iterator
from pathlib import Path

from harness import ROOT

INDEX = ROOT / "docs/README.md"
MANUAL = sorted(INDEX.parent.rglob("*.md"))


def prose(page: Path) -> str:
    """The page without its blocks of code, where `#` starts a comment and not a heading."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(page: Path) -> Iterator[tuple[Path, str]]:
    """Each link's file and anchor. The anchor may be empty."""
    without_code = re.sub(r"`[^`]*`", "", prose(page))
    for link in re.findall(r"\]\(([^)]+)\)", without_code):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / (path or page.name)).resolve(), anchor


def test_every_link_resolves() -> None:
    broken = [
        f"{page.relative_to(ROOT)} links to {target}#{anchor}"
        for page in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
        for target, anchor in relative_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(broken)


def test_every_page_is_in_the_index() -> None:
    listed = {target for target, _ in relative_links(INDEX)}
    assert [page for page in MANUAL if page.resolve() not in listed] == [INDEX]
