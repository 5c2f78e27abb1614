from collections import defaultdict
from itertools import combinations
from statistics import harmonic_mean

import pytest

from newscap_bench.published import papers, published_rows, published_tables
from reference_model.config import presets
from reference_model.experiments.tables import PAPER_TABLES


def test_every_table_of_figures_is_there():
    assert list(published_tables()) == list(range(1, 18))
    _, vacnic = published_tables()[7].rows
    assert (vacnic.scores["correctness"], vacnic.deviations["preferred"]) == (3.83, 5)


@pytest.mark.parametrize(
    ("dataset", "count", "gain"), [("goodnews", 18, 6.84), ("nytimes800k", 17, 1.16)]
)
def test_the_later_rows_give_the_gains_of_merges_abstract(dataset, count, gain):
    cider = {row.system: row.scores["cider"] for row in published_rows(dataset)}
    assert len(cider) == len(published_rows(dataset)) == count
    assert cider["MERGE"] - cider["EAMA"] == pytest.approx(gain)
    assert "MERGE" not in {row.system for row in published_tables()[1].rows}


def test_a_row_is_first_hand_only_in_its_own_paper():
    for row in published_rows("goodnews") + published_rows("nytimes800k"):
        assert row.second_hand == (row.source != row.printed_in), row.system
        assert row.cite == papers()[row.source].key


def test_each_quoted_f1_follows_from_its_precision_and_recall():
    rows = [row.scores for table in published_tables("merge").values() for row in table.rows]
    complete = [scores for scores in rows if scores["precision"]]
    assert len(complete) == 12
    for scores in complete:
        mean = harmonic_mean([scores["precision"], scores["recall"]])
        assert scores["f1"] == pytest.approx(mean, abs=0.01)


def test_cells_that_the_paper_repeats_agree_but_for_its_one_erratum():
    """Two rows are the same run when their presets resolve to the same settings."""
    printed = defaultdict(list)
    for table in published_tables().values():
        for row in (row for row in table.rows if row.preset):
            run = presets.resolve(row.preset, row.dataset, {})
            for column, value in row.scores.items():
                printed[row.dataset, run, row.subset, column].append((table.number, value))
    repeats = [
        (dataset, column, first, second)
        for (dataset, _, _, column), cells in printed.items()
        for first, second in combinations(cells, 2)
    ]
    assert {first[0] for _, _, first, _ in repeats} == {1, 2, 10, 12, 14, 15}
    assert [repeat for repeat in repeats if repeat[2][1] != repeat[3][1]] == [
        ("nytimes800k", "precision", (14, 25.44), (15, 26.26)),
        ("nytimes800k", "recall", (14, 23.74), (15, 24.46)),
    ]
    assert "25.44" in published_tables()[14].errata[0]


@pytest.mark.parametrize(("dataset", "gain"), [("goodnews", 7.97), ("nytimes800k", 5.80)])
def test_table1_gives_the_gains_of_the_abstract(dataset, gain):
    cider = {row.system: row.scores["cider"] for row in published_tables()[1].rows_for(dataset)}
    assert cider["VACNIC (BART-large)"] - cider["NewsMEP"] == pytest.approx(gain)


def test_table6_adds_up_and_agrees_with_table5():
    for shares, statistics in zip(*(published_tables()[n].rows for n in (6, 5)), strict=True):
        share = shares.scores
        assert sum(share.values()) == pytest.approx(100)
        assert round(share["face_name"]) == statistics.scores["images_with_faces"]
        named = share["face_name"] + share["noface_name"]
        assert round(named) == statistics.scores["captions_with_names"]


def test_a_figure_that_our_copy_lacks_is_missing_and_explained():
    table = published_tables()[3]
    assert [row.preset for row in table.rows if row.scores["ORG_recall"] is None] == ["model5"] * 2
    assert "ORG recall" in table.errata[0]


@pytest.mark.parametrize("experiment", PAPER_TABLES, ids=lambda experiment: experiment.name)
def test_each_experiment_has_the_papers_rows_and_columns(experiment):
    rows = published_tables()[int(experiment.name.removeprefix("table"))].rows
    named = dict.fromkeys(row.preset for row in rows if row.preset)
    assert list(named) == [variant.preset for variant in experiment.variants]
    assert all(list(row.scores) == experiment.columns for row in rows)


def test_a_quoted_row_has_the_address_of_its_own_paper_or_none():
    addresses = {row.system: row.url for row in published_rows("goodnews")}
    assert addresses["Tell"] == "https://arxiv.org/abs/2004.08070"
    assert addresses["NewsMEP"] is None
    for paper in papers().values():
        assert paper.fields.get("eprint", "") in (paper.url or "")
