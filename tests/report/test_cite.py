"""The `cite` command."""

import re

import pytest

from newscap_bench import __version__
from newscap_bench.metrics import METRICS
from newscap_bench.published import DATASET_PAPERS, papers
from newscap_bench.report import methods
from newscap_bench.text.protocols import PROTOCOLS
from tests.conftest import ROOT
from tests.report.inputs import on, system

RELEASED = ROOT / "tests/released/stored"


def keys(text):
    return re.findall(r"^@\w+\{(.*),$", text, re.MULTILINE)


@pytest.fixture
def cite(cli, write):
    """cite("compare", 0, 2) cites that command's result for systems of these skills."""

    def run(command, *arguments):
        given = [write(f"{a}.jsonl", system(a)) if isinstance(a, int) else a for a in arguments]
        result = cli(command, *given, "--resamples", "200", "--format", "json").stdout
        return cli("cite", "-", stdin=result).stdout

    return run


def test_it_says_and_cites_what_was_used_and_no_more(cite):
    printed = cite("eval", 1, "--metrics", "rouge_l,cider", "--protocol", "tell")
    assert printed.startswith(f"We scored 40 samples with newscap-bench {__version__} ")
    assert "We report ROUGE-L (Lin, 2004) and CIDEr (Vedantam et al., 2015)." in printed
    assert "not otherwise cleaned" in printed
    assert not re.search("spaCy|intervals|compared", printed)
    assert keys(printed) == [
        "newscapbench",
        "tran2020transform",
        "lin2004rouge",
        "vedantam2015cider",
    ]


@pytest.mark.parametrize("command", ["compare", "table"])
@pytest.mark.parametrize(
    ("names", "tests"),
    [
        ("ab", "paired randomisation tests with 200 trials."),
        ("abb", "t tests that combine the variance over runs with a paired bootstrap."),
        (
            "abcc",
            "paired randomisation tests with 200 trials, or where there are several runs",
        ),
    ],
)
def test_it_names_the_tests_that_were_made(cite, command, names, tests):
    options = [*(f"--name={name}" for name in names), "--metrics=cider", "--by=topic", "--clean"]
    printed = cite(command, *range(len(names)), *options)
    assert f"Systems were compared with a by two-sided {tests}" in printed
    assert ("Holm" in printed) == ("c" in names)
    assert ("over 2 runs of" in printed) == (len(names) > 2)
    assert "grouped by topic" in printed
    assert "which changed 0 predictions in all" in printed


def test_the_dataset_is_cited_if_it_is_known_or_named(cli, saved):
    imported = cli("cite", saved("a", dataset=on("goodnews")))
    assert "9 samples from the test split of GoodNews (Biten et al., 2019)" in imported.stdout
    assert not imported.stderr
    unknown = cli("cite", saved("b"))
    assert ("--corpus" in unknown.stderr, "Biten" in unknown.stdout) == (True, False)
    assert "liu2021visual" in keys(cli("cite", saved("b"), "--corpus", "visualnews").stdout)


def test_a_table_also_brings_the_papers_that_it_quotes(cite):
    printed = cite("table", 1, "--metrics=cider", "--published=goodnews")
    assert {"you2026merge", "zhang2024eama", "biten2019good"} <= set(keys(printed))
    assert len(set(keys(printed))) == len(keys(printed))


@pytest.mark.parametrize("file", ["outputs/eval.json", "outputs/compare.json", "second/table.json"])
def test_a_released_result_gets_no_version_that_it_did_not_record(cli, file):
    printed = cli("cite", RELEASED / file).stdout
    assert "pipeline en_core_web_lg-3.8.0" in printed
    assert __version__ not in printed


def test_the_tools_entry_has_only_what_the_citation_file_has(cli, saved):
    entry = cli("cite", saved("a", version=__version__), "--format", "bibtex").stdout.split("\n}")[
        0
    ]
    source = (ROOT / "CITATION.cff").read_text()
    values = re.findall(r" = \{(.*)\},", entry)
    assert len(values) == 3
    assert all(re.sub("[{}]|Version ", "", value) in source for value in values)


def test_every_metric_protocol_and_corpus_has_its_words_and_a_sourced_paper():
    assert methods._METRICS.keys() == set(METRICS)
    assert methods._PROTOCOLS.keys() == PROTOCOLS.keys()
    described = [*methods._METRICS.values(), *methods._PROTOCOLS.values(), *DATASET_PAPERS.values()]
    assert all(papers()[paper].details_from for _, paper, *_ in described if paper)


@pytest.mark.parametrize("text", ["", "A ferry.\n", '{"id": 1, "caption": "A ferry."}', "[1]"])
def test_any_other_file_is_refused(cli, write, text):
    assert "not a saved result" in cli("cite", write("a.json", text), exit_code=2).stderr
