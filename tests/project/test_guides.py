"""The commands of the README and the guides run as they are written."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GUIDES = ("scoring", "your-model", "tables", "rewards", "study", "leaderboard")


def blocks(page, language):
    """Without those that are marked `<!-- not run: REASON -->`."""
    text = (ROOT / page).read_text("utf-8")
    found = re.findall(rf"(<!-- not run: [^\n]+ -->\s+)?```{language}\n(.*?)```", text, re.S)
    return [block for skipped, block in found if not skipped]


@pytest.fixture
def run(tmp_path, empty_home):
    """Run a page's commands in a clone whose .venv is this environment, already installed."""
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("examples", "leaderboards"):
        shutil.copytree(ROOT / name, tmp_path / name)
    programs = Path(sys.executable).parent
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv" / "bin").symlink_to(programs)
    (tmp_path / ".venv" / "installed").touch()
    environment = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    environment["PATH"] = f"{programs}{os.pathsep}{environment['PATH']}"

    def run_page(page):
        script = "".join(blocks(page, "sh"))
        if "pdflatex" in script and not shutil.which("pdflatex"):
            pytest.skip("LaTeX is not installed")
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout + done.stderr

    return run_page


def test_the_readme_leads_from_the_demo_to_a_compiled_table_and_its_citation(run, tmp_path):
    printed = run("README.md")
    assert blocks("README.md", "text")[0] in printed
    assert r"\bibitem{newscapbench}" in (tmp_path / "paper.bbl").read_text("utf-8")
    assert "undefined" not in (tmp_path / "paper.log").read_text("latin-1")
    assert (tmp_path / "report.html").is_file()
    assert (tmp_path / "paper.pdf").is_file()


@pytest.mark.parametrize("guide", [g for g in GUIDES if blocks(f"docs/{g}.md", "sh")])
def test_a_guides_commands_run(run, guide):
    printed = run(f"docs/{guide}.md")
    if guide == "scoring":
        assert blocks("docs/scoring.md", "text")[0] in printed


@pytest.mark.parametrize("page", ["docs/python.md", "docs/rewards.md"])
def test_the_python_examples(monkeypatch, page):
    monkeypatch.chdir(ROOT)
    failed, attempted = doctest.testfile(page, module_relative=False, encoding="utf-8")
    assert attempted
    assert not failed
