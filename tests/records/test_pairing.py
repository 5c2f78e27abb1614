"""Each caption meets its own reference, or the command refuses."""

import json
import random
from collections import Counter

import pandas as pd
import pytest

from newscap_bench import NewscapError
from tests.records.reading import gathered, system

SUBJECTS = ("Ferries", "Voters", "Children", "Nurses", "Cyclists", "Judges", "Miners", "Dancers")
PLACES = ("Oslo", "Quito", "Dhaka", "Perth", "Tunis", "Kyoto", "Cusco", "Ghent")
SIZE = 6
SHARDED = (0, 2, 4, 1, 3, 5)


def caption(n):
    return f"{SUBJECTS[n]} in {PLACES[n]}"


def reference(n):
    return f"{SUBJECTS[n]} gather in {PLACES[n]} today"


def article(n):
    return f"{SUBJECTS[n]} came to {PLACES[n]} as {PLACES[n - 1]} sent {SUBJECTS[n - 1]} home early"


def made(order=range(SIZE), **fields):
    """Each field's value is a function of the sample's number and the row's."""
    return [{name: of(n, row) for name, of in fields.items()} for row, n in enumerate(order)]


def ours(order=range(SIZE), **fields):
    return made(order, caption=lambda n, _: caption(n), **fields)


def theirs(order=range(SIZE), **fields):
    return made(order, reference=lambda n, _: reference(n), **fields)


def number(n, _):
    return n


def counter(_, row):
    return row


def name(n, _):
    return f"story-{n}"


def photo(n, _):
    return f"photos/p{n}.jpg"


PLAIN = [reference(n) for n in range(SIZE)]


def assert_own(predictions, *references, by=None, **options):
    read = system(predictions, *references, **options)
    pairs = sorted((sample.prediction, sample.references[0]) for sample in read.records)
    assert pairs == sorted((caption(n), reference(n)) for n in range(SIZE))
    assert by is None or read.input[0]["paired_by"] == by
    return read


def assert_refused(message, *files, **options):
    with pytest.raises(NewscapError, match=message):
        system(*files, **options)


def test_like_is_matched_with_like():
    shifted = theirs(id=number, image_id=lambda n, _: (n + 1) % SIZE)
    assert_own(ours(SHARDED, id=number), shifted, by="'id'")
    assert_own(ours(id=number), shifted, by="'id'")
    numbered_images = {"image": lambda n, _: f"{SIZE - 1 - n}.jpg"}
    assert_own(ours(SHARDED, **numbered_images), theirs(id=number, **numbered_images), by="'image'")
    assert_own(ours(SHARDED, id=number, **numbered_images), theirs(id=number), by="'id'")


@pytest.mark.parametrize("field", ["uid", "idx", "url", "Sample Name"])
def test_any_field_of_the_same_name_is_a_key(field):
    assert_own(ours(SHARDED, **{field: name}), theirs(**{field: name}), by=repr(field))


@pytest.mark.parametrize(
    "other",
    [
        {"image": photo},
        {"uid": name},
        {"meta": lambda n, _: {"uid": f"u{n}"}},
        {"article_id": lambda n, _: f"a{n // 2}"},
        {"article": lambda n, _: article(n)},
    ],
    ids=lambda other: next(iter(other)),
)
def test_a_row_counter_is_refused_where_another_key_contradicts_it(other):
    files = ours(SHARDED, id=counter, **other), theirs(id=number, **other)
    assert_refused(r"item 2 meets references, item 2, while by .* item 3.*--pair-by order", *files)
    assert "as asked" in " ".join(system(*files, id_field="id").notes)


def test_the_flag_that_a_refusal_names_chooses():
    files = ours(SHARDED, id=counter, image=photo), theirs(id=number, image=photo)
    assert_refused("--id-field id or --id-field image", *files)
    assert_own(*files, id_field="image")
    assert_own(ours(id=lambda n, _: SHARDED[n]), theirs(id=number), pair_by="order", by="order")


def test_one_row_that_disagrees_is_enough():
    predictions = ours(id=name, image=photo)
    predictions[4]["image"] = "photos/another.jpg"
    assert_refused("item 5 .* no row of references", predictions, theirs(id=name, image=photo))


def test_inline_references_and_prompts_contradict():
    quoting = ours(SHARDED, id=counter, reference=lambda n, _: reference(n).upper())
    assert_refused("by the reference text", quoting, theirs(id=number))
    given = theirs(id=number, article=lambda n, _: article(n))
    prompt = {"prompt": lambda n, _: f"Article: {article(n)} Write a caption."}
    assert_own(ours(SHARDED, id=number, **prompt), given)
    assert_refused("its prompt quotes the article of", ours(SHARDED, id=counter, **prompt), given)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"image": lambda n, _: "placeholder.png"}, {"image": lambda n, _: "placeholder.png"}),
        ({"image": lambda n, _: f"/scratch/x{n}.png"}, {"image": photo}),
        ({"words": lambda n, _: 7 + n % 2}, {"words": lambda n, _: 8 - n % 2}),
        ({"seconds": lambda n, _: f"0.{n}"}, {"seconds": lambda n, _: f"0.{5 - n}"}),
    ],
)
def test_a_key_that_tells_nothing_does_not_contradict(one, other):
    assert_own(ours(SHARDED, id=name, **one), theirs(id=name, **other), by="'id'")


def test_the_index_that_pandas_saves_is_no_key(write):
    tables = [pd.DataFrame(rows).to_csv() for rows in (ours(SHARDED, id=name), theirs(id=name))]
    assert_own(write("p.csv", tables[0]), write("r.csv", tables[1]), by="'id'")


def test_folders_that_both_sides_give_must_agree():
    def within(folder):
        return {"image": lambda n, _: f"{folder}{n}.jpg"}

    given = theirs(id=number, **within("/data/test/images/"))
    for folder in ("", "images/", "../test/images/", "test\\images\\"):
        assert_own(ours(SHARDED, **within(folder)), given)
    elsewhere = ours(SHARDED, **within("val/images/"))
    assert_refused("'val/images/0.jpg' here", elsewhere, given)
    assert_own(elsewhere, given, id_field="image")
    assert_refused("while by 'image'", ours(SHARDED, id=counter, **within("resized/")), given)


def test_a_running_id_beside_image_id_has_two_readings():
    assert_refused(
        "--id-field image_id,id", ours(SHARDED, id=counter, image_id=number), theirs(id=number)
    )
    sparse = {"id": lambda n, _: 3 * n + 2}
    assert_own(ours(id=counter, image_id=sparse["id"]), theirs(SHARDED, **sparse))


def test_the_id_of_cocos_annotations_is_no_key():
    annotations = made(id=lambda n, _: 5 - n, image_id=number, caption=lambda n, _: reference(n))
    assert_own(ours(SHARDED, id=counter, image_id=number), {"annotations": annotations})


@pytest.mark.parametrize("field", ["id", "idx", "line", "sample_index"])
@pytest.mark.parametrize("spelt", [number, lambda n, _: n + 1, lambda n, _: f"{n:04}"])
def test_ids_that_run_from_0_or_1_are_line_numbers(field, spelt):
    assert_own(ours(SHARDED, **{field: spelt}), PLAIN, by=f"the line numbers in {field!r}")
    assert_own([caption(n) for n in range(SIZE)], theirs(SHARDED, **{field: spelt}))


@pytest.mark.parametrize("field", ["id", "idx", "step"])
@pytest.mark.parametrize(
    ("numbers", "fault"), [(lambda _, row: row % 3, "repeat"), (lambda n, _: 2 * n, "have gaps")]
)
def test_line_numbers_that_repeat_or_have_gaps_are_refused(field, numbers, fault):
    assert_refused(f"'{field}' {fault}.*--pair-by order", ours(**{field: numbers}), PLAIN)
    assert_own(ours(**{field: numbers}), PLAIN, pair_by="order")


def test_numbers_under_a_name_that_is_no_ids_need_the_users_word():
    assert_refused("--id-field step", ours(SHARDED, step=number), PLAIN)
    assert_own(ours(SHARDED, step=number), PLAIN, id_field="step")
    assert_own(ours(rank=lambda n, _: n % 2, attempts=lambda n, _: 1), PLAIN, by="order")


def test_order_is_the_last_resort():
    assert_refused("6 unknown ids", ours(id=name), theirs(id=number))
    assert_refused("--id-field photo,id", ours(SHARDED, photo=name), theirs(id=name))
    assert_own(ours(photo=name), theirs(id=name), by="order")


def test_a_pairing_is_refused_where_the_other_order_fits_far_better():
    files = ours(SHARDED, id=number), [reference(n) for n in SHARDED]
    assert_refused("fit far better in the order.*--pair-by order", *files)
    assert_own(*files, pair_by="order")


@pytest.mark.parametrize("key", [{"image": photo}, {"id": name}, {"image_id": number}])
def test_several_rows_for_one_image_are_several_references(key):
    further = made(SHARDED, reference=lambda n, _: f"Also {caption(n)}", **key)
    given = [*theirs(**key), *further, further[0]]
    for predictions in (ours(SHARDED, **key), [caption(n) for n in range(SIZE)]):
        read = assert_own(predictions, given)
        assert all(s.references[1:] == (f"Also {s.prediction}",) for s in read.records)
        assert "1 row repeated exactly" in " ".join(read.notes)


def test_references_that_count_from_0_twice_are_not_merged():
    given = [*theirs(id=number), *theirs(SHARDED[::-1], id=counter)]
    assert_refused("may be different samples", ours(id=number), given)


@pytest.mark.parametrize("swapped", [False, True])
def test_the_order_of_several_files_of_references_never_matters(write, swapped):
    def read(predictions, first, second):
        files = [write("a.jsonl", first), write("b.txt", second)]
        return [predictions, *(files[::-1] if swapped else files)]

    def also(order, **fields):
        return made(order, reference=lambda n, _: f"Also {caption(n)}", **fields)

    lines = "\n".join(f"Also {caption(n)}" for n in range(SIZE))
    for files in (
        (ours(id=number), theirs(SHARDED, id=number), lines),
        (ours(SHARDED, id=number), theirs(id=number), also(SHARDED[::-1], id=number)),
        (ours(id=name), theirs(id=name), lines),
        (ours(SHARDED, uid=name), theirs(id=photo), also(SHARDED, id=photo, uid=name)),
    ):
        samples = assert_own(*read(*files)).records
        assert all(sample.references[1] == f"Also {sample.prediction}" for sample in samples)
    assert_refused("could follow", *read(ours(SHARDED, id=name), theirs(id=name), lines))
    assert_refused("no one order", *read(ours(), theirs(id=name), also(SHARDED, id=name)))
    for first, second in [(range(5), range(6)), (range(6), range(5))]:
        files = read(ours(id=name), theirs(first, id=name), also(second, id=name))
        assert_refused("every sample|1 unknown id", *files)


def test_a_blank_line_in_a_further_file_is_one_reference_fewer(write):
    files = write("a.txt", "\n".join(PLAIN[:3])), write("b.txt", "one more\n\nand another\n")
    samples, _ = gathered([caption(n) for n in range(3)], *files)
    assert [len(sample.references) for sample in samples] == [2, 1, 2]


def random_files(rng):
    """Two files in which at least one honest key says which rows belong together, or the order.

    The captions say nothing of their references, so resemblance cannot stand in for the keys.
    """
    size = rng.randint(3, 8)
    labels = rng.sample(range(size), size)
    honest = {
        "id": rng.choice([name, number, lambda n, _: labels[n] + 1]),
        "image_id": rng.choice([number, lambda n, _: labels[n], lambda n, _: 900 + n]),
        "uid": name,
        "idx": rng.choice([number, lambda n, _: f"{n:03}"]),
        "image": rng.choice([photo, lambda n, _: f"img/{labels[n]}.jpg"]),
    }
    extras = {
        "model": lambda n, _: "toy",
        "has_face": lambda n, _: n % 2 == 0,
        "seconds": lambda n, _: rng.random(),
        "article_id": lambda n, _: f"a{n // 2}",
    }
    shards = rng.randint(1, 3)
    order = [n for shard in range(shards) for n in range(shard, size, shards)]
    order = rng.choice([order, rng.sample(order, size)])
    shared = dict(rng.sample(sorted(honest.items()), rng.randint(0, 2)))
    mine, yours = dict(shared), dict(shared)
    if not shared:  # Then only line numbers, or nothing, can tell.
        mine = rng.choice([{}, {rng.choice(["id", "idx", "index"]): number}])
        order = order if mine else sorted(order)
    else:
        unshared = rng.sample(sorted(honest.keys() - shared.keys()), 3)
        mine |= {field: honest[field] for field in unshared[:1] if rng.random() < 0.5}
        yours |= {field: honest[field] for field in unshared[1:2] if rng.random() < 0.5}
        if rng.random() < 0.4:  # A counter that was written after sharding, or by each shard.
            mine[unshared[2]] = rng.choice([counter, lambda _, row: row % -(-size // shards)])
            yours |= rng.choice([{}, {unshared[2]: number}])
    for side in (mine, yours):
        side |= dict(rng.sample(sorted(extras.items()), rng.randint(0, 2)))
    order += order[: rng.choice([0, 0, 1])]  # Padding.
    predictions = made(order, **mine, caption=lambda n, _: f"Guess {'abcdefgh'[n]}")
    given = rng.sample(range(size), size) if shared and rng.random() < 0.5 else range(size)
    return predictions, made(given, **yours, reference=lambda n, _: f"Truth {n}"), size


def test_for_any_files_each_caption_meets_its_own_reference_or_is_refused(write):
    outcomes = Counter()
    for seed in range(1500):
        rng = random.Random(seed)
        *files, size = random_files(rng)
        if seed % 10 == 0:
            files[0] = write("p.csv", pd.DataFrame(files[0]).to_csv(index=rng.random() < 0.5))
            files[1] = write("r.json", json.dumps({"data": files[1]}))
        try:
            samples, _ = gathered(*files)
        except NewscapError:
            outcomes["refused"] += 1
            continue
        outcomes["scored"] += 1
        pairs = sorted((sample.prediction, sample.references) for sample in samples)
        assert pairs == [(f"Guess {'abcdefgh'[n]}", (f"Truth {n}",)) for n in range(size)], seed
    assert outcomes["scored"] > 3 * outcomes["refused"] > 0


def with_keys(field, texts, keys, order=(0, 1, 2, 3, 4)):
    """Rows in that order, each with the keys of its place in the file and of its sample."""
    return [{field: texts[n], **keys(place, n)} for place, n in enumerate(order)]


GUESSES = [f"Guess {word}" for word in "abcde"]
TRUTHS = [f"Truth {word}" for word in "abcde"]
SWAPPED = (0, 1, 2, 4, 3)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (
            lambda at, n: {"id": at, "image_id": f"p{n}"},
            lambda _, n: {"id": n, "image": f"p{n}.jpg"},
        ),
        (lambda at, n: {"idx": at, "sample_id": f"p{n}"}, lambda _, n: {"idx": n, "id": f"p{n}"}),
        (lambda at, n: {"uid": f"{n + 100:07}"}, lambda _, n: {"uid": n + 100}),
        (lambda at, n: {"name": f"p{n}"}, lambda _, n: {"image": f"p{n}.jpg"}),
        (lambda at, n: {"id": f"sample_{n}"}, lambda _, n: {}),
        (lambda at, n: {"image": f"{n:04}.jpg"}, lambda _, n: {}),
    ],
)
def test_a_key_of_another_name_or_spelling_stops_a_pairing_by_line(ours, theirs):
    references = with_keys("reference", TRUTHS, theirs)
    with pytest.raises(NewscapError, match="--pair-by order"):
        system(with_keys("caption", GUESSES, ours, SWAPPED), references)
    records = system(with_keys("caption", GUESSES, ours), references).records
    assert [record.references[0] for record in records] == TRUTHS


def test_line_numbers_may_be_saved_as_floats():
    predictions = with_keys("caption", GUESSES, lambda _, n: {"idx": float(n)}, SWAPPED)
    records = system(predictions, TRUTHS).records
    assert {r.prediction: r.references[0] for r in records} == dict(
        zip(GUESSES, TRUTHS, strict=True)
    )


def test_where_all_else_counts_rows_the_folders_must_agree():
    predictions = with_keys("caption", GUESSES, lambda _, n: {"id": n, "image": f"val/{n}.jpg"})
    references = with_keys("reference", TRUTHS, lambda _, n: {"id": n, "image": f"test/{n}.jpg"})
    with pytest.raises(NewscapError, match=r"in other folders.*--id-field id"):
        system(predictions, references)
    assert len(system(predictions, references, id_field="id").records) == 5


def test_where_all_else_counts_rows_the_splits_must_agree():
    def of_split(name):
        return lambda _, n: {"id": n, "split": name}

    references = with_keys("reference", TRUTHS, of_split("test"))
    assert len(system(with_keys("caption", GUESSES, of_split("Test")), references).records) == 5
    predictions = with_keys("caption", GUESSES, of_split("val"))
    with pytest.raises(NewscapError, match=r"'val' here, 'test' there.*--id-field id"):
        system(predictions, references)
    assert len(system(predictions, references, id_field="id").records) == 5


def test_a_refusal_names_no_field_that_could_not_pair():
    predictions = with_keys("caption", GUESSES, lambda _, n: {"idx": n})
    references = with_keys("reference", TRUTHS, lambda _, n: {"idx": n + 1})
    with pytest.raises(NewscapError, match=r"pairs them with --pair-by order$"):
        system(predictions, references)


def test_an_index_within_the_article_is_no_line_number():
    def keys(_, n):
        return {"article_id": f"a{n // 2}", "image_index": n % 2}

    paired = system(with_keys("caption", GUESSES, keys), with_keys("reference", TRUTHS, keys))
    assert [record.references[0] for record in paired.records] == TRUTHS


def test_further_rows_for_an_image_are_not_taken_for_missing_predictions():
    predictions = with_keys("caption", GUESSES, lambda _, n: {"id": n, "image": f"p{n}.jpg"})
    references = with_keys(
        "reference", TRUTHS, lambda at, n: {"id": at, "image": f"p{n}.jpg"}, [*range(5)] * 2
    )
    references[5:] = [row | {"reference": "Another"} for row in references[5:]]
    with pytest.raises(NewscapError, match="--id-field image"):
        system(predictions, references, allow_missing=True)
    records = system(predictions, references, id_field="image").records
    assert [record.references for record in records] == [(truth, "Another") for truth in TRUTHS]


@pytest.mark.parametrize("name", ["idx", "uid"])
def test_padding_counts_once_under_any_name_of_the_id(name):
    rows = with_keys("caption", GUESSES, lambda _, n: {name: n, "ref": TRUTHS[n]}, (*range(5), 0))
    assert [record.prediction for record in system(rows).records] == GUESSES
