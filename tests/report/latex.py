"""Compiling a table as a paper would, and reading the page."""

import html
import re
import shutil
import subprocess

import pytest

ARTICLE = r"\documentclass{article}"
# The page of ACL's style. Its Times is narrower than LaTeX's own font, which makes this stricter.
ACL = (
    r"\documentclass[11pt,twocolumn]{article}"
    r"\usepackage[a4paper,margin=2.5cm,columnsep=0.6cm]{geometry}"
)


def compiled(table, folder, packages="booktabs", bibliography=None, page=ARTICLE):
    """The PDF. `bibliography` is the name of a .bib file in the folder, without its ending."""
    if not all(map(shutil.which, ("pdflatex", "bibtex", "pdftotext"))):
        pytest.skip("needs Debian's texlive-latex-recommended and poppler-utils")
    ending = rf"\bibliographystyle{{plain}}\bibliography{{{bibliography}}}" if bibliography else ""
    (folder / "paper.tex").write_text(
        rf"{page}\usepackage{{{packages}}}\begin{{document}}"
        f"\n{table}{ending}\n\\end{{document}}\n",
        encoding="utf-8",
    )
    latex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper"]
    for command in [latex, ["bibtex", "paper"], latex, latex] if bibliography else [latex]:
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        assert done.returncode == 0, done.stdout.decode(errors="replace")[-1500:]
    assert b"undefined" not in done.stdout
    return folder / "paper.pdf"


def words(pdf):
    """Each word with its left and right edge, in points."""
    boxes = subprocess.check_output(["pdftotext", "-bbox", pdf, "-"], encoding="utf-8")
    found = re.findall(r'<word xMin="(.*?)".*?xMax="(.*?)".*?>(.*?)</word>', boxes)
    return [(html.unescape(text), float(left), float(right)) for left, right, text in found]


def text_of(pdf):
    text = subprocess.check_output(["pdftotext", "-raw", pdf, "-"], encoding="utf-8")
    return " ".join(text.split())


def font_sizes(pdf):
    """Each run of text with its size as printed, after any shrinking, to a third of a point."""
    command = ["pdftohtml", "-xml", "-stdout", "-i", "-zoom", "3", pdf]
    page = subprocess.check_output(command, encoding="utf-8", errors="replace")
    sizes = dict(re.findall(r'<fontspec id="(\d+)" size="(\d+)"', page))
    runs = re.findall(r'<text .*?font="(\d+)">(.*?)</text>', page)
    return [(text, int(sizes[font]) / 3) for font, text in runs]
