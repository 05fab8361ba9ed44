"""The manual points only at pages, headings, files and tests that exist."""

import re

import pytest
from harness import REPO

PAGES = [REPO / "README.md", REPO / "SECURITY.md", *sorted(REPO.glob("docs/*.md"))]
FENCED = re.compile(r"^(`{3,}).*?^\1$", re.DOTALL | re.MULTILINE)


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchors(target).count(anchor) == 1)


def sources(*patterns):
    return [path for pattern in patterns for path in REPO.glob(pattern) if path.is_file()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_to_one_heading(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# A `b`\n```\n# c\n```\n[1](#a-b) [2](a.md#c) [3](b.md) `[4](c.md)`\n")
    assert [link for link in links(page) if not leads_somewhere(page, link)] == ["a.md#c", "b.md"]


def test_the_readme_lists_every_page():
    listed = {REPO / link for link in links(REPO / "README.md")}
    assert set(PAGES) - listed == {REPO / "README.md"}


def test_every_page_that_the_product_names_exists():
    named = {
        name
        for path in sources("crates/*/src/**/*.rs", "policies/*", "scripts/*")
        for name in re.findall(r"(?<![\w/\"])docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())
    }
    assert "docs/policies.md" in named
    assert [name for name in named if not leads_somewhere(REPO / "README.md", name)] == []


def test_every_test_that_a_promise_names_exists():
    code = "".join(path.read_text() for path in sources("tests/test_*.py", "crates/**/*.rs"))
    defined = set(re.findall(r"\b(?:def|fn) (\w+)\(", code))
    rows = re.findall(r"^\|.*\|(.*)\|$", prose(REPO / "SECURITY.md"), re.MULTILINE)
    named = {name for cell in rows for name in re.findall(r"`([a-z0-9]+(?:_\w+){2,})`", cell)}
    named |= set(re.findall(r"`(test_\w+)`", prose(REPO / "SECURITY.md")))
    assert {"test_no_byte_of_a_secret_comes_back", "a_name_covers_only_public_addresses"} <= named
    assert named - defined == set()


def test_the_reading_list_names_real_files_and_their_size():
    listing = (REPO / "SECURITY.md").read_text().partition("## Reading list")[2]
    rows = re.findall(r"^\|.*\| `([\w-]+)` \|(.*)\| ([\d,]+) \|$", listing, re.MULTILINE)
    assert len(rows) > 10
    for crate, names, stated in rows:
        paths = [REPO / "crates" / crate / "src" / it for it in re.findall(r"`(.*?)`", names)]
        files = [file for it in paths for file in (it.rglob("*.rs") if it.is_dir() else [it])]
        lines = sum(file.read_text().count("\n") for file in files)
        assert int(stated.replace(",", "")) == pytest.approx(lines, rel=0.15, abs=60), names
