"""Tables from someone's predictions alone, with no dataset imported."""

import csv
import io
import json

import pytest

from newscap_bench import evaluate
from newscap_bench.datasets.sample import DatasetSample
from newscap_bench.datasets.store import Origin
from tests.datasets.sources import write_dataset

pytestmark = pytest.mark.usefixtures("empty_home")

PEOPLE = ("Barack Obama", "Angela Merkel", "Hillary Clinton")
PLACES = ("Paris", "Chicago", "Berlin", "Boston")


def invented(wrong_every):
    """Every third reference names nobody, and half of the others show a face."""
    for n in range(24):
        who = PEOPLE[n // 3 % 3] if n % 3 else "A crowd"
        reference = f"{who} waits at gate {n} in {PLACES[n % 4]}."
        caption = reference if n % wrong_every else f"Someone waits at gate {n} in Rome."
        yield {
            "id": f"photo{n}",
            "caption": caption,
            "reference": reference,
            "has_face": n % 3 == 1,
        }


@pytest.fixture
def write(tmp_path):
    def write_file(name, wrong_every=2, without=(), **renamed):
        lines = [
            {renamed.get(key, key): value for key, value in row.items() if key not in without}
            for row in invented(wrong_every)
        ]
        (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
        return tmp_path / name

    return write_file


def test_table1_for_both_corpora_gives_each_difference_its_interval(write, reproduce, cli):
    files = {"goodnews": write("good.jsonl"), "nytimes800k": write("nyt.jsonl", 5)}
    options = ["table1", *(f"--predictions={name}:base={file}" for name, file in files.items())]
    table = reproduce(*options)
    for (name, file), published in zip(files.items(), (65.42, 64.64), strict=True):
        *quoted, base, large = (row for row in table["rows"] if row["dataset"] == name)
        result = evaluate(file, ci=True)
        assert (base["signature"], base["recipe"]) == (result.signature, None)
        assert base["difference"]["cider"] == pytest.approx(result.scores["cider"] - published)
        expected = [end - published for end in result.intervals["cider"]]
        assert base["difference_interval"]["cider"] == pytest.approx(expected)
        assert quoted and large["published"] and large["measured"] is None

    shown = cli("reproduce", *options).stdout
    assert f"[{expected[0]:+.2f}," in shown and f"{expected[1]:+.2f}]" in shown
    said = " ".join(shown.split())
    assert "has 24 samples" in said and "data to train on: large" in said
    *_, line, _ = csv.DictReader(io.StringIO(cli("reproduce", *options, "--format=csv").stdout))
    assert float(line["cider_difference_low"]) == pytest.approx(expected[0])


def test_several_files_are_runs_as_they_are_for_eval(write, reproduce):
    files = [write(f"seed{n}.jsonl", n) for n in (2, 4, 5)]
    given = [f"--predictions=model5={file}" for file in files]
    row = reproduce("table3", "--dataset=goodnews", *given)["rows"][-1]
    result = evaluate(files, ci=True)
    assert row["seeds"] == 3
    assert row["deviation"]["GPE_recall"] == result.deviations["GPE_recall"] > 0
    assert row["interval"]["GPE_recall"] == result.intervals["GPE_recall"]


def test_table4_needs_face_flags_from_the_files_or_their_references(write, reproduce, cli):
    bare = write("bare.jsonl", without=["has_face"])
    options = ["table4", "--dataset=nytimes800k", f"--predictions=model3={bare}"]
    assert "Add has_face" in cli("reproduce", *options, exit_code=2).stderr
    rows = reproduce(*options, f"--refs={write('refs.jsonl', without=['caption'])}")["rows"]
    subsets = evaluate(write("flagged.jsonl")).subsets
    for row in rows[1::2]:
        assert row["published"] and row["n"] == 8
        assert row["measured"]["cider"] == subsets[row["subset"]]["scores"]["cider"]


def test_evals_flags_apply_to_the_files(write, reproduce):
    first, second = write("a.jsonl", caption="mine"), write("b.jsonl", 5, caption="theirs")
    options = {"protocol": "tell", "sample": 12, "metrics": "rouge_l,chrf"}
    rows = reproduce(
        *("table9", "--dataset=goodnews", *(f"--{k}={v}" for k, v in options.items())),
        # Given in another order than that of the rows.
        *(f"--predictions=text-retrieval={second}", "--prediction-field=theirs"),
        *(f"--predictions=model1={first}", "--prediction-field=mine"),
    )["rows"]
    for row, file, field in zip(rows, (first, second), ("mine", "theirs"), strict=True):
        result = evaluate(file, prediction_field=field, **options)
        assert row["signature"] == result.signature
        assert row["measured"].items() >= result.scores.items()


def test_files_of_other_samples_cannot_share_a_table(write, cli):
    whole, part = write("whole.jsonl"), write("part.jsonl", 5)
    part.write_text("".join(part.read_text().splitlines(keepends=True)[:20]))
    options = ["reproduce", "table9", "--dataset=goodnews", "--metrics=rouge_l"]
    options += [f"--predictions=model1={whole}", f"--predictions=text-retrieval={part}"]
    assert "photo20" in cli(*options, exit_code=2).stderr


def test_published_rows_are_never_left_out_in_silence(write, reproduce):
    samples = [
        DatasetSample(id=row["id"], split="test", reference=row["reference"], article="")
        for row in invented(2)
    ]
    write_dataset("mine", samples, Origin(kind="jsonl", source="test"))
    given = f"--predictions=model1={write('a.jsonl', without=['reference'])}"
    options = ["table9", given, "--metrics=rouge_l"]
    table = reproduce(*options, "--dataset=mine")
    assert table["rows"][0]["n"] == 24 and "add --published goodnews" in " ".join(table["notes"])
    assert reproduce(*options, "--dataset=mine", "--published=goodnews")["rows"][0]["difference"]
