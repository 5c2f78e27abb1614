"""`make bench`: whole processes of `eval` against baseline.py. README.md here explains."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

from benchmarks import workload
from benchmarks.agreement import TEXT_METRICS, assert_agrees
from benchmarks.processes import run
from newscap_bench.entities import DEFAULT_RECOGNISER
from newscap_bench.entities.spacy_model import find_model
from newscap_bench.system.storage import cache_dir

PROGRAM = Path(sys.executable).with_name("newscap-bench")
RECOGNISE = [sys.executable, Path(__file__).with_name("recognise.py")]
TEXT_ONLY = ("--metrics", TEXT_METRICS)
MOST_MEGABYTES = 1_500
WORST_CASES = workload.worst_cases()


@pytest.fixture(scope="module")
def rows(pytestconfig):
    path = pytestconfig.getoption("predictions")
    return (
        workload.read(path, pytestconfig.getoption("references")) if path else workload.generate()
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return lambda rows: workload.write(rows, tmp_path_factory.mktemp("input") / "captions.jsonl")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Empty but for the downloaded spaCy model."""
    folder = tmp_path_factory.mktemp("cache")
    (cache_dir() / "models").mkdir(parents=True, exist_ok=True)
    (folder / "models").symlink_to(cache_dir() / "models")
    return folder


@pytest.fixture(scope="module")
def set_up(cache):
    return run([PROGRAM, "setup"], NEWSCAP_CACHE=cache)


@pytest.fixture(scope="module")
def score(cache, set_up):
    def score(path, *options):
        return run([PROGRAM, "eval", path, "--format", "json", *options], NEWSCAP_CACHE=cache)

    return score


@pytest.fixture
def median(benchmark):
    """The middle one of several runs."""

    def median(work, rounds, setup=None):
        runs = []
        benchmark.pedantic(lambda: runs.append(work()), setup=setup, rounds=rounds)
        return sorted(runs)[len(runs) // 2]

    return median


@pytest.fixture(scope="module")
def baseline(pytestconfig, cache):
    script = pytestconfig.getoption("baseline") or Path(__file__).with_name("baseline.py")
    return lambda path, mode: run([sys.executable, script, path, mode], NEWSCAP_CACHE=cache)


@pytest.fixture(scope="module")
def full_baseline(rows, saved, baseline, set_up):
    return baseline(saved(rows), "--one-by-one")


@pytest.fixture(scope="module")
def recognise(cache, set_up, tmp_path_factory):
    """The recogniser alone, from an empty entity cache."""

    def recognise(texts, *arguments):
        path = tmp_path_factory.mktemp("input") / "texts.json"
        path.write_text(json.dumps(texts))
        shutil.rmtree(cache / "entities", ignore_errors=True)
        return run([*RECOGNISE, path, *arguments], NEWSCAP_CACHE=cache)

    return recognise


@pytest.fixture
def faster(report):
    def faster(work, ours, other, floor, megabytes=MOST_MEGABYTES):
        ratio = other.seconds / ours.seconds
        holds = ratio >= floor and ours.megabytes < megabytes
        report(work, ours, f"{floor}x, {megabytes:,} MB", holds, other, ratio)

    return faster


@pytest.fixture
def little_more(report):
    def little_more(work, ours, other, seconds):
        report(work, ours, f"{seconds} s more", ours.seconds <= other.seconds + seconds, other)

    return little_more


@pytest.fixture(scope="module")
def first_run(rows, saved, cache, score, tmp_path_factory):
    """Everything from an empty entity cache, and a function that restores what it left there."""
    entities, kept = cache / "entities", tmp_path_factory.mktemp("kept") / "entities"
    shutil.rmtree(entities, ignore_errors=True)
    result = score(saved(rows))
    shutil.copytree(entities, kept)

    def restore():
        shutil.rmtree(entities, ignore_errors=True)
        shutil.copytree(kept, entities)

    return result, restore


def assert_same_scores(ours, baseline):
    assert_agrees(json.loads(ours.output), json.loads(baseline.output))


def texts_of(rows):
    return [text for row in rows for text in (row["caption"], *row["references"])]


def test_setup(median, report, request):
    ours = median(lambda: request.getfixturevalue("set_up"), 1)
    report("one-time set-up", ours, "120 s", ours.seconds <= 120)


def test_help(median, report):
    ours = median(lambda: run([PROGRAM, "--help"]), 9)
    report("`--help`", ours, "0.3 s", ours.seconds <= 0.3)


@pytest.mark.parametrize(("size", "floor"), [(None, 20), (40, 10)], ids=["text_all", "text_40"])
def test_metrics(size, floor, rows, saved, score, baseline, median, faster):
    """The two take turns, since a shared machine's slow spell can outlast five of our runs."""
    path = saved(rows[:size])

    def one_round():
        before = [score(path, *TEXT_ONLY) for _ in range(5)]
        other = baseline(path, "--no-entities")
        after = [score(path, *TEXT_ONLY) for _ in range(4)]
        ours = sorted(before + after)[4]
        return other.seconds / ours.seconds, ours, other

    _, ours, other = median(one_round, 3)
    assert_same_scores(ours, other)
    faster(f"text metrics, {len(rows[:size]):,} captions", ours, other, floor, megabytes=600)


def test_tenfold(rows, saved, score, median, report):
    once, ten_times = saved(rows), saved(workload.tenfold(rows))
    small = sorted(score(once, *TEXT_ONLY) for _ in range(3))[1]
    large = median(lambda: score(ten_times, *TEXT_ONLY), 1)
    ratio = large.seconds / small.seconds
    report("text metrics, tenfold against onefold", large, "at most 12x", ratio <= 12, small, ratio)


@pytest.fixture(scope="module")
def one_ordinary_caption(saved, score):
    captions = (f"Rain in Paris on May {day}." for day in (1, 2, 3))
    return sorted(score(saved([{"caption": c, "reference": "Snow."}])) for c in captions)[1]


@pytest.mark.parametrize("name", WORST_CASES)
def test_worst_case(name, saved, cache, score, one_ordinary_caption, median, little_more):
    path = saved(WORST_CASES[name])
    forget = partial(shutil.rmtree, cache / "entities", ignore_errors=True)
    little_more(name, median(lambda: score(path), 3, setup=forget), one_ordinary_caption, 2)


@pytest.mark.parametrize("kind", ["captions", "articles"])
def test_recogniser_alone(kind, rows, recognise, median, faster):
    texts = texts_of(rows) if kind == "captions" else workload.articles(rows)
    texts = list(dict.fromkeys(texts))
    ours = median(lambda: recognise(texts), 1)
    other = recognise(texts, find_model(DEFAULT_RECOGNISER).folder)
    assert json.loads(ours.output) == json.loads(other.output)
    faster(f"the recogniser on {len(texts):,} {kind}, against `pipe`", ours, other, 3)


def test_recogniser_memory(rows, recognise, median, report):
    """Five times the texts may add what they and their mentions take, and little else."""
    texts = texts_of(workload.tenfold(rows))
    small = recognise(texts[: len(texts) // 10])
    large = median(lambda: recognise(texts[: len(texts) // 2]), 1)
    holds = large.megabytes < min(small.megabytes + 300, MOST_MEGABYTES)
    report("the recogniser, fivefold against onefold", large, "300 MB more", holds, small)


def test_everything_cold(full_baseline, median, faster, request):
    ours = median(lambda: request.getfixturevalue("first_run")[0], 1)
    assert_same_scores(ours, full_baseline)
    faster("everything, empty entity cache", ours, full_baseline, 35)


def test_everything_new_system(rows, saved, score, first_run, full_baseline, median, faster):
    path = saved(workload.another_system(rows))
    ours = median(lambda: score(path), 1, setup=first_run[1])
    faster("a new system on known references", ours, full_baseline, 45)


def test_everything_again(rows, saved, score, first_run, full_baseline, median, faster):
    path = saved(rows)
    ours = median(lambda: score(path), 3, setup=first_run[1])
    assert_same_scores(ours, full_baseline)
    faster("the same file again", ours, full_baseline, 70)


def test_intervals(rows, saved, score, first_run, median, little_more):
    path = saved(rows)
    plain = sorted(score(path) for _ in range(3))[1]
    little_more("`--ci`, against none", median(lambda: score(path, "--ci"), 3), plain, 5)


def test_compare(rows, saved, cache, score, first_run, median, little_more):
    paths = [saved(rows), saved(workload.another_system(rows))]
    score(paths[1])  # which leaves its entities in the cache
    apart = [sorted(score(path) for _ in range(3))[1] for path in paths]
    both = apart[0]._replace(seconds=apart[0].seconds + apart[1].seconds)
    command = [PROGRAM, "compare", *paths, "--format", "json"]
    ours = median(lambda: run(command, NEWSCAP_CACHE=cache), 3)
    little_more("`compare`, against two runs of `eval`", ours, both, 5)


def test_seeds_by_groups(rows, saved, cache, score, first_run, median, report):
    """A table of two systems with three runs each, by five groups and with tests."""
    paths = [saved(workload.in_groups(workload.one_run(rows, seed), 5)) for seed in range(6)]
    for path in paths:
        score(path)  # which leaves its entities in the cache
    apart = [score(path) for path in paths]
    six = max(apart)._replace(seconds=sum(one.seconds for one in apart))
    names = [word for name in "aaabbb" for word in ("--name", name)]
    command = [PROGRAM, "table", *paths, *names, "--by", "topic", "--format", "latex"]
    ours = median(lambda: run(command, NEWSCAP_CACHE=cache), 3)
    ratio = ours.seconds / six.seconds
    report(
        "six runs by five groups, against six `eval`s", ours, "at most 2x", ratio <= 2, six, ratio
    )
