import json

import pytest

from newscap_bench import load_dataset
from newscap_bench.datasets.lookup import discover_split, load_references
from newscap_bench.errors import InputError
from newscap_bench.records.record import Record
from newscap_bench.scoring.options import Options
from newscap_bench.scoring.samples import References
from tests.datasets.sources import row, write_images, write_json, write_lines
from tests.records.reading import gathered


@pytest.fixture
def store(imported, tmp_path):
    return lambda name, *rows: imported("jsonl", write_lines(tmp_path / f"{name}.jsonl", rows))


def with_ids(*ids):
    return [Record("a test", key) for key in ids]


def quoting(*references):
    return [{"gen": f"Guess {n}.", "gt": text} for n, text in enumerate(references)]


def test_articles_are_read_only_when_asked_for(store):
    store("news", row("a", headline="Title", has_face=True, article_id="x"))
    (light,) = load_references(load_dataset("news")).records
    assert (light.references, light.has_face, light.article_id) == (("Caption of a.",), True, "x")
    assert light.article is None
    (full,) = load_references(load_dataset("news"), ["articles"]).records
    assert full.article == "Title\n\nArticle of a."


def test_the_split_is_found_by_its_ids(store):
    store("news", row("a"), row("b"), row("c", "val"))
    store("more", row("a"), row("b"), row("d"))
    assert str(discover_split(with_ids("c"), None)) == "news (val)"
    assert str(discover_split(with_ids("d"), None)) == "more (test)"
    assert str(discover_split(with_ids("a", "b"), None)) == "news (test)"
    assert discover_split(with_ids("c"), "test") is None
    assert discover_split(with_ids("a", "c"), None) is None
    assert discover_split(with_ids(None), None) is None
    with pytest.raises(InputError, match=r"several stored splits: more \(test\), news \(test\)"):
        discover_split(with_ids("a"), None)


def test_line_numbers_identify_no_dataset(store):
    store("news", *map(row, range(5)))
    assert discover_split(with_ids("2", "4"), None) is None
    numbered = [{"id": n, "caption": "A guess."} for n in range(5)]
    with pytest.raises(InputError, match="--dataset NAME"):
        gathered(numbered)
    assert len(gathered(numbered, dataset="news")[0]) == 5


def test_a_plain_list_is_scored_against_a_split_in_its_order(store):
    store("news", *map(row, (2, 0, 1)))
    split = load_dataset("news")
    for part in (split, split[1:], split.sample(2)):
        captions = part.column("reference")
        samples, _ = gathered(captions, part)
        assert [(s.prediction, *s.references) for s in samples] == [(c, c) for c in captions]
    with pytest.raises(InputError, match=r"has 2 captions but news \(test\) has 3"):
        gathered(captions, split)


def test_images_of_another_folder_are_not_the_datasets(store, tmp_path):
    write_images(tmp_path, "a.jpg", "b.jpg")
    store("news", *(row(key, image=f"{key}.jpg") for key in "ab"))
    rows = [{"image": f"val/{key}.jpg", "caption": key} for key in "ba"]
    with pytest.raises(InputError, match="2 unknown ids"):
        gathered(rows, dataset="news")
    copies = [
        {"image_id": n, "image_path": f"resized/{k}.jpg", "caption": k} for n, k in enumerate("ba")
    ]
    for samples, _ in (
        gathered(rows, dataset="news", id_field="image"),
        gathered(copies, dataset="news"),
    ):
        assert [(sample.id, sample.prediction) for sample in samples] == [("b", "b"), ("a", "a")]


def test_join_by_transliterated_and_respaced_text(store):
    store("news", row("a", reference="Zoë’s café, at “dusk”."), row("b", reference="A\nstreet."))
    samples, said = gathered(quoting("A street .", 'Zoe \'s cafe , at " dusk " .'), dataset="news")
    assert [sample.id for sample in samples] == ["b", "a"]
    assert "the reference text" in said


def test_equal_references_keep_only_what_they_share(store):
    twins = [row(key, reference="Same.", has_face=key == "a", article_id="x") for key in "ab"]
    store("news", *twins, row("c", has_face=True))
    references = References(None, Options(dataset="news"), stored_mentions=False)
    by_id = [{"id": key, "caption": key} for key in "abc"]
    by_text, later = references.gather([quoting("Same.", "Caption of c.", "Same."), by_id])
    assert [(s.id, s.has_face, s.article_id) for s in by_text.records] == [
        ("a", None, "x"),
        ("c", True, None),
        ("b", None, "x"),
    ]
    assert "2 samples share their reference" in by_text.notes[0]
    assert [sample.has_face for sample in later.records] == [True, False, True]


def test_an_exact_quote_gets_its_own_sample(store):
    store("news", row("a", reference="Café."), row("b", reference="Cafè."))
    assert [s.id for s in gathered(quoting("Cafe.", "Café."), dataset="news")[0]] == ["b", "a"]


@pytest.mark.parametrize("second", ["Not in the split.", "Caption of a ."])
def test_a_reference_that_fits_no_sample_is_refused(second, store):
    store("news", row("a"), row("b"))
    with pytest.raises(InputError, match=r"item 2: no id, and news \(test\) has no"):
        gathered(quoting("Caption of a.", second), dataset="news")


def test_rows_repeated_as_padding_are_dropped_but_twins_are_not(store):
    store("news", row("a", reference="Same."), row("b", reference="Same."), row("c"))
    rows = quoting("Same.", "Same.", "Caption of c.")
    samples, said = gathered([*rows, rows[0]], dataset="news")
    assert [sample.id for sample in samples] == ["a", "b", "c"]
    assert "1 row repeated exactly" in said


@pytest.mark.parametrize("predicted", [2, 5, 9])
@pytest.mark.parametrize("by_id", [True, False])
def test_a_sample_is_scored_from_any_file_that_includes_it(predicted, by_id, store):
    store("news", *map(row, "abcdefghi"))
    split = load_dataset("news")
    made, expected = split.sample(predicted), split.sample(2).column("id")
    rows = dict.fromkeys(made.column("id"), "A") if by_id else quoting(*made.column("reference"))
    for samples, said in (
        gathered(rows, dataset="news", sample=2),
        gathered(rows, split.sample(2)),
    ):
        assert [sample.id for sample in samples] == expected
        assert "Scored on 2 of the 9 samples" in said


def test_a_sample_does_not_hide_an_unknown_id(store):
    store("news", *map(row, "abc"))
    with pytest.raises(InputError, match="1 unknown id"):
        gathered(dict.fromkeys("abcz", "A guess."), dataset="news", sample=1)


def scores(cli, *arguments):
    return json.loads(cli("eval", *arguments, "--metrics=rouge_l", "--format=json").stdout)


def test_eval_joins_every_tools_output_alike(cli, store, tmp_path):
    store("news", row("a", reference="Zoë at home.", has_face=True), row("b", has_face=False))
    ours = [{"id": "b", "caption": "Caption of b."}, {"id": "a", "caption": "Nothing alike"}]
    tell = [{"image_path": f"data/{r['id']}.jpg", "generation": r["caption"]} for r in ours]
    vacnic = {
        "0": {"gt": "Zoe at home .", "gen": "Nothing alike"},
        "1": {"gt": "Caption of b .", "gen": "Caption of b."},
    }
    results = [
        scores(cli, write_lines(tmp_path / "ours.jsonl", ours)),
        scores(cli, write_lines(tmp_path / "tell.jsonl", tell), "--dataset", "news"),
        scores(cli, write_json(tmp_path / "vacnic.json", vacnic), "--dataset", "news"),
    ]
    assert [result["scores"]["rouge_l"] for result in results] == [50, 50, 50]
    assert len({result["signature"] for result in results}) == 1


@pytest.mark.parametrize("tool", ["llamafactory", "swift"])
def test_results_without_ids_score_against_their_export(tool, cli, store, tmp_path):
    words = ["harbor", "market", "castle", "bridge", "stadium"]
    write_images(tmp_path, *(f"{word}.jpg" for word in words))
    samples = [
        row(n, reference=f"A {word}", article=f"{word} news " * 9, image=f"{word}.jpg")
        for n, word in enumerate(words)
    ]
    store("news", *samples)

    def results(*options):
        exported = cli("data", "export", "news", "--format=chat", *options).stdout.splitlines()
        for chat in map(json.loads, exported):
            answer, prompt = f"A {words[int(chat['id'])]}", chat["messages"][0]["content"]
            if tool == "llamafactory":
                yield {"prompt": prompt, "predict": answer, "label": "\n"}
            else:
                images = [{"bytes": None, "path": path} for path in chat["images"]]
                yield {
                    "response": answer,
                    "labels": None,
                    "messages": chat["messages"],
                    "images": images,
                }

    whole, part = list(results()), list(results("--sample=3"))
    path = tmp_path / "results.jsonl"
    for rows, options, size in [
        (whole, (), 5),
        (whole, ["--sample=3"], 3),
        (part, ["--sample=3"], 3),
    ]:
        result = scores(cli, write_lines(path, rows), "--dataset=news", *options)
        assert (result["n"], result["scores"]["rouge_l"]) == (size, pytest.approx(100))
    cli("eval", path, "--dataset=news", "--metrics=rouge_l", exit_code=2)
    write_lines(path, whole[::-1])
    if tool == "swift":
        assert scores(cli, path, "--dataset=news")["scores"]["rouge_l"] == pytest.approx(100)
    else:
        error = cli("eval", path, "--dataset=news", "--metrics=rouge_l", exit_code=2).stderr
        assert "its prompt quotes the article of" in error


@pytest.mark.parametrize(
    ("arguments", "size"),
    [
        (("goodnews", "goodnews-sample", "--split=test"), 10),
        (("jsonl", "photos/samples.jsonl"), 31),
    ],
)
def test_real_samples_import_and_evaluate(arguments, size, cli, imported, real_data, tmp_path):
    kind, source, *options = arguments
    report = imported(kind, real_data / source, "--name=real", *options)
    assert report["splits"]["test"]["missing_images"] == 0
    rows = map(json.loads, cli("data", "export", "real").stdout.splitlines())
    perfect = [{"id": sample["id"], "caption": sample["reference"]} for sample in rows]
    result = scores(cli, write_lines(tmp_path / "perfect.jsonl", perfect))
    assert (result["n"], result["scores"]["rouge_l"]) == (size, pytest.approx(100))
