"""The `examples` command."""

import io
import re

import pytest
from PIL import Image

from tests.report.inputs import record

# By id: the old system's caption, the new one's, and the reference.
CAPTIONS = {
    "same": ("A crowd", "A crowd", "A crowd at noon"),
    "gain": (
        "[Bob|PERSON] sleeps",
        "[Ann Lee|PERSON] waves in [Rome|GPE] <b> 5% $_",
        "[Ann Lee|PERSON] waves in [Oslo|GPE]",
    ),
    "loss": ("Ferries leave port", "One cat", "Ferries leave port early"),
}


@pytest.fixture
def command(write, tmp_path):
    files = []
    for side, name in enumerate(("old", "new")):
        rows = [record(key, texts[side], texts[2]) for key, texts in CAPTIONS.items()]
        files.append(write(f"{name}.jsonl", rows))
    for width, key in enumerate(CAPTIONS, 20):
        exif, photo = Image.Exif(), io.BytesIO()
        exif[0x013B] = "A private name"
        Image.new("RGB", (width, 10)).save(photo, "JPEG", exif=exif)
        write(f"images/{key}.jpg", photo.getvalue())
    options = ["--ner", "stored", "--metrics", "cider,entities", "--images", tmp_path / "images"]
    return ["examples", *files, *options]


def widths(folder):
    return [Image.open(io.BytesIO(path.read_bytes())).width for path in sorted(folder.iterdir())]


def test_the_page_shows_the_gains_then_the_losses_with_their_names_coloured(cli, command, tmp_path):
    printed = cli(*command, "-o", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert re.findall(r"<small>(\w+)\. CIDEr", page) == ["gain", "loss"]
    assert "Only 1 of the gains and 1 of the losses" in printed.stderr
    assert "of new against old in CIDEr" in page
    assert (
        '<b class="right">Ann Lee</b> waves in <span class="wrong">Rome</span> &lt;b&gt; 5%' in page
    )
    assert page.count('src="data:image/jpeg;base64,') == 2


def test_latex_gets_the_chosen_photos_in_order_and_without_their_metadata(cli, command, tmp_path):
    figure, folder = tmp_path / "my figure.tex", tmp_path / "my-figure-photos"
    cli(*command, "--id", "loss", "--id", "same", "--gains", 1, "-o", figure)
    assert widths(folder) == [22, 20, 21]
    assert b"private" not in (folder / "1.jpg").read_bytes()
    latex = figure.read_text()
    assert "{my-figure-photos/3.jpg}" in latex
    assert r"{\textit{Rome}} \textless{}b\textgreater{} 5\% \$\_" in latex
    cli(*command, "--id", "same", "-o", figure)
    assert widths(folder) == [20]


def test_another_score_brings_its_metric(cli, command, tmp_path):
    cli(*command, "--score", "ROUGE-L", "--losses", 1, "-o", tmp_path / "a.html")
    assert "<small>loss. ROUGE-L: " in (tmp_path / "a.html").read_text()


def test_edits_and_other_photos_are_not_written_over(cli, command, tmp_path, write):
    figure = tmp_path / "a.tex"
    cli(*command, "-o", figure)
    figure.write_text(edited := figure.read_text().replace("Examples", "Ours"))
    assert "--overwrite" in cli(*command, "-o", figure, exit_code=2).stderr
    assert figure.read_text() == edited
    mine = write("b-photos/1.jpg", b"my photo")
    assert "--overwrite" in cli(*command, "-o", tmp_path / "b.tex", exit_code=2).stderr
    assert mine.read_bytes() == b"my photo"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.pdf", [], "must end in .tex or .html"),
        ("a.tex", ["--id", "lost"], "no sample has 'lost'"),
        ("a.tex", ["--score", "spice"], "--score: there is no 'spice'"),
        ("a.tex", ["--label", "a}b"], "--label"),
    ],
)
def test_mistakes_are_refused_before_scoring(
    cli, command, no_scoring, tmp_path, name, options, message
):
    assert message in cli(*command, *options, "-o", tmp_path / name, exit_code=2).stderr
    assert not (tmp_path / name).exists()
