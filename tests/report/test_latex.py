"""Tables and figures as pdfLaTeX sets them."""

import json
import random
import shutil

import pytest

from newscap_bench.report.escaping import escape_latex
from newscap_bench.report.render import render
from newscap_bench.report.table import Cell, Table
from tests.conftest import ROOT
from tests.report.inputs import on
from tests.report.latex import ACL, compiled, font_sizes, text_of, words
from tests.report.test_render import SIDE_BY_SIDE

EXAMPLES = ("main", "ablation", "breakdown")
ACL_RIGHT_EDGE = 525  # An A4 page is 595 points wide, and its margins 71.


def assert_legible(pdf):
    sizes = font_sizes(pdf)
    # Superscripts and subscripts are smaller, and hold no digits.
    assert min(size for text, size in sizes if any(map(str.isdigit, text))) >= 8
    assert max(right for _, _, right in words(pdf)) < ACL_RIGHT_EDGE


def assert_examples_compile(cli, examples, folder):
    printed = (cli("table", examples / f"{name}.toml", "--format", "latex") for name in EXAMPLES)
    pdf = compiled("".join(table.stdout for table in printed), folder, page=ACL)
    assert_legible(pdf)
    assert all(title in text_of(pdf) for title in ("Main results", "each part adds", "Q4: "))


def test_the_examples_compile_unedited(cli, tmp_path):
    assert_examples_compile(cli, ROOT / "examples", tmp_path)


def test_stars_keep_clear_of_the_next_figure_on_a_narrow_page(cli, tmp_path):
    table = cli("table", ROOT / "examples/main.toml", "--format", "latex").stdout
    boxes = words(compiled(table, tmp_path, "booktabs,graphicx"))
    (cider_starts,) = (left for text, left, _ in boxes if text.startswith("304.6"))
    assert min(abs(cider_starts - right) for text, _, right in boxes if text.endswith("**")) > 2


def test_the_examples_and_a_figure_compile_on_real_photos(
    cli, real_data, empty_home, write, tmp_path
):
    source = real_data / "photos/samples.jsonl"
    cli("data", "import", "jsonl", source, "--name", "photos")
    samples = [s for s in map(json.loads, source.read_bytes().splitlines()) if s["split"] == "test"]
    runs = [path.relative_to(ROOT / "examples") for path in (ROOT / "examples/runs").iterdir()]
    for seed, file in enumerate(["baseline.jsonl", *sorted(runs)]):
        choose = random.Random(seed).choice  # A stand-in for a system, which gets some words right.
        captions = (
            " ".join(choose([word, choose(s["article"].split())]) for word in s["caption"].split())
            for s in samples
        )
        write(file, [{"id": s["id"], "caption": c} for s, c in zip(samples, captions, strict=True)])
    for name in EXAMPLES:
        shutil.copy(ROOT / f"examples/{name}.toml", tmp_path)
    assert_examples_compile(cli, tmp_path, tmp_path)

    systems = [tmp_path / "baseline.jsonl", tmp_path / "runs/no-faces.jsonl"]
    cli("examples", *systems, "--gains", 4, "--losses", 3, "-o", tmp_path / "figures/real.tex")
    pdf = compiled(r"\input{figures/real}", tmp_path, "graphicx,xcolor", page=ACL)
    assert len(list((tmp_path / "figures/real-photos").iterdir())) == 7
    assert text_of(pdf).count("Reference:") == 7
    assert_legible(pdf)


@pytest.fixture
def two_datasets(saved):
    """A baseline and a system of three runs on both corpora, with six scores each."""
    scores = {"bleu4": 10.19, "meteor": 14.31, "rouge_l": 28.02, "cider": 104.54}
    entities = {"all": {"precision": 32.89, "recall": 31.93, "f1": 32.4}}
    keys = [*scores, "precision", "recall"]
    baseline = {"n": 9, "scores": scores, "entities": entities}
    baseline["intervals"] = dict.fromkeys(keys, (10.25, 110.25))
    ours = baseline | {
        "runs": [baseline] * 3,
        "scores": {key: score + 1 for key, score in scores.items()},
        "deviations": dict.fromkeys(keys, 1.25),
        "p_values": dict.fromkeys(keys, 0.001),
    }
    files = []
    for corpus, refs in (("goodnews", "aaaa"), ("nytimes800k", "bbbb")):
        shared = json.loads(saved(corpus, refs, dataset=on(corpus)).read_text())
        systems = [shared | baseline | {"name": "Baseline"}, shared | ours | {"name": "Ours"}]
        files.append(saved(corpus, refs, systems=systems))
    return files


@pytest.mark.parametrize(
    ("options", "parts"),
    [([], 1), (["--with-published", "--decimals", 1], 1), (["--ci"], 2)],
    ids=["plain", "published", "intervals"],
)
def test_two_datasets_of_six_columns_are_legible_at_acls_page_size(
    cli, two_datasets, tmp_path, options, parts
):
    bibliography = "quoted" if "--with-published" in options else None
    bib = ["--bib", tmp_path / "quoted.bib"] if bibliography else []
    table = cli("table", *two_datasets, *options, *bib, "--format", "latex").stdout
    assert table.count(r"\toprule") == parts
    assert "protocol" not in table.partition(r"\caption")[2]
    pdf = compiled(table, tmp_path, "booktabs,graphicx", bibliography, page=ACL)
    assert_legible(pdf)
    assert text_of(pdf).count("105.5") == 2


def test_a_table_shrinks_only_on_a_page_that_is_too_narrow_for_it(cli, two_datasets, tmp_path):
    table = cli("table", *two_datasets, "--format", "latex").stdout
    pdf = compiled(table, tmp_path, "booktabs,graphicx", page=ACL + r"\geometry{margin=7cm}")
    assert min(size for text, size in font_sizes(pdf) if "105.5" in text) < 7


def test_the_methods_paragraph_compiles_with_its_bibliography(cli, saved, tmp_path):
    result = saved("a", dataset=on("goodnews"), version="1.0.0")
    (tmp_path / "cited.bib").write_text(cli("cite", result, "--format", "bibtex").stdout)
    paragraph = cli("cite", result, "--format", "latex").stdout
    text = text_of(compiled(paragraph, tmp_path, bibliography="cited"))
    assert all(part in text for part in ("GoodNews [1]", "Vedantam", "Version 1.0.0"))


def test_marks_do_not_shift_the_digits_on_the_page(tmp_path):
    page = words(compiled(render([SIDE_BY_SIDE], "latex"), tmp_path))
    starts = [x for text, x, _ in page if text[:5] in ("11.11", "22.22", "33.33")]
    assert starts == pytest.approx([starts[0]] * 3, abs=0.01)


def test_any_character_compiles_without_extra_packages(tmp_path):
    every = "".join(map(chr, [*range(0x500), *range(0x2000, 0x2200), 0x5317, 0x1F600]))
    names = [every[start : start + 50] for start in range(0, len(every), 50)]
    table = Table(every[:400], ["[a]"], [[name] for name in ["*b", "[c]", *names]])
    compiled(render([table], "latex"), tmp_path)
    assert escape_latex("Łódź 北京 😀 β--") == r"Łódź BeiJing {[}U+1F600] $\beta$-{}-"


def test_latex_continues_a_table_that_is_longer_than_a_page(tmp_path):
    table = Table("Long", ["System", "Score"], [[f"row{n}", 1.0] for n in range(90)])
    found = [word for word, *_ in words(compiled(render([table], "latex"), tmp_path))]
    assert [word for word in found if word.startswith("row")] == [row[0] for row in table.rows]
    assert found.count("(continued).") == 2


def test_latex_marks_leave_a_gap_before_the_next_figure(tmp_path):
    table = Table("T", ["System", "A", "B"], [["a", Cell(11.11, mark="**"), 222.22]])
    edges = {word: rest for word, *rest in words(compiled(render([table], "latex"), tmp_path))}
    marks_end = max(right for word, (_, right) in edges.items() if "*" in word)
    assert edges["222.22"][0] - marks_end > 7


def test_the_whole_table_compiles_and_fits_the_page(cli, saved, tmp_path):
    name = r"[a_b] 5% & $x^2$ #1 ~{\input{no}} <|> Wałęsa 北京 😀"
    files = [
        saved("1", name=name, dataset=on("goodnews"), intervals={"cider": [45.0, 55.0]}),
        saved("2", name=name, refs="bbbb", dataset=on("nytimes800k")),
        saved("3", name="*}\\", upper_bound=True),
    ]
    options = ["--with-published", "--bib", tmp_path / "quoted.bib", "--ci", "--caption", name]
    options += ["--columns", "cider", "--label", "tab:a_b", "--format", "latex"]
    pdf = compiled(cli("table", *files, *options).stdout, tmp_path, "booktabs,graphicx", "quoted")
    text = text_of(pdf)
    for expected in ("5% & $x", "input{no}", "BeiJing", "94.54", "Transform and Tell", "55.00]"):
        assert expected in text
    assert max(right for _, _, right in words(pdf)) < 490  # The text ends at 478.
