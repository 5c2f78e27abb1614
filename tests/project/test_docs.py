"""The manual's links, flags and version hold. test_guides.py runs its commands."""

import re
from pathlib import Path

import click
import pytest
import yaml

from newscap_bench import __version__
from newscap_bench.cli import main

ROOT = Path(__file__).parents[2]
FOLDERS = (".", "docs", "benchmarks", "examples", "leaderboards")
PAGES = sorted(page for folder in FOLDERS for page in (ROOT / folder).glob("*.md"))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def without_code(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


@each_page
def test_links_between_pages_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", without_code(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", without_code(target), re.M)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_pages_that_the_source_names_exist():
    files = [*ROOT.glob("newscap_bench/**/*.py"), *ROOT.glob("reference_model/**/*.py")]
    named = {
        page for file in files for page in re.findall(r"docs/[\w-]+\.md", file.read_text("utf-8"))
    }
    assert named
    assert [page for page in named if not (ROOT / page).is_file()] == []


@each_page
def test_each_command_has_the_flags_that_it_is_shown_with(page):
    text = page.read_text("utf-8").replace("\\\n", " ")
    for line in re.findall(r"(?:^|`)newscap-bench ([a-z][^`\n|#]*)", text, re.M):
        words, command = line.split(), main
        if words[0] not in main.list_commands(None):
            continue  # A sentence that begins with the name.
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(None, words.pop(0))
            assert command, line
        known = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        shown = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert shown <= known | {"--help"}, line


def test_the_citation_file_has_this_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))
    assert citation["version"] == __version__
