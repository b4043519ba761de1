"""The docs' links, and what they quote from the source."""

import re
from pathlib import Path

import pytest

from trackjax.cli.main import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def prose(page):
    """Without its blocks of code, whose comments would pass for headings."""
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / target).resolve() if target else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_and_anchor_resolves(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_every_page_and_picture_can_be_reached_from_the_readme():
    reached, waiting = set(), [ROOT / "README.md"]
    while waiting:
        path = waiting.pop()
        if path not in reached and path in PAGES:
            waiting += [target for target, _ in links(path)]
        reached.add(path)
    assert not {*PAGES, *ROOT.glob("docs/images/*")} - reached


def test_the_paths_that_the_source_and_the_docs_name_exist():
    sources = [*ROOT.glob("trackjax/**/*.py"), *ROOT.glob("experiments/**/*.py")]
    pattern = r"(?<![\w/.-])(?:docs|trackjax|experiments|tests)/[a-z0-9_/-]+\.(?:md|py|sh)\b"
    missing = [
        f"{file.name}: {path}"
        for file in [*sources, *PAGES]
        if file.name != "CHANGELOG.md"  # which names what has gone
        for path in re.findall(pattern, file.read_text())
        if not (ROOT / path).exists()
    ]
    assert not missing


def test_every_command_is_shown():
    text = "".join(page.read_text() for page in PAGES)
    assert not [name for name in COMMANDS if f"trackjax {name}" not in text]


def test_the_doubts_are_quoted_as_a_run_prints_them():
    page = (ROOT / "docs/guides/wrong-results.md").read_text()
    table = page.partition("| The doubt says")[2].partition("\n\n")[0]
    quotations = [row.split("|")[1] for row in table.splitlines()[2:]]
    source = (ROOT / "trackjax/multi/link/doubts.py").read_text()
    phrases = [phrase.strip() for quotation in quotations for phrase in quotation.split("…")]
    assert phrases and not [phrase for phrase in phrases if phrase not in source]
