"""Other languages than English: the default protocol's refusal, and the munichus protocol."""

import json
import pickle
import unicodedata
from importlib import metadata

import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import multilingual_baseline
from newscap_bench import NewscapError, Scorer, compare, evaluate
from newscap_bench.text.languages import is_in_another_script
from tests.datasets.munichus import invented_captions

CAPTIONS = invented_captions()
MUNICHUS = {"protocol": "munichus"}
THAI = ["รัฐมนตรีเดินทางถึงกรุงเทพ", "ครูเดินทางถึงเชียงใหม่"]


def rows(*languages, shift=1):
    """Each prediction is the reference of another row."""
    return [
        {"id": f"{code}-{n}", "language": code, "caption": texts[n - shift], "reference": text}
        for code, texts in CAPTIONS.items()
        if code in languages
        for n, text in enumerate(texts)
    ]


def by_language(result):
    return {code: own["scores"] for code, own in result.to_dict()["groups"]["language"].items()}


def assert_agrees(result, expected):
    assert result.scores == pytest.approx(expected["mean"], abs=1e-6)
    assert list(by_language(result)) == sorted(expected["languages"])
    for code, scores in by_language(result).items():
        assert scores == pytest.approx(expected["languages"][code], abs=1e-6)


def test_the_default_protocol_refuses_other_scripts_and_languages():
    chinese = CAPTIONS["zh"][::-1], CAPTIONS["zh"]
    with pytest.raises(NewscapError, match=r"6 of 6 references .* --protocol munichus --language"):
        evaluate(*chinese, metrics="bleu")
    with pytest.raises(NewscapError, match=r"in 'fr'\. Score with --protocol munichus\."):
        evaluate(rows("fr"), metrics="bleu")
    with pytest.raises(NewscapError, match="munichus"):
        Scorer(CAPTIONS["zh"], metrics="cider")
    named = evaluate(*chinese, metrics="bleu", protocol="vacnic")
    assert any("is for English" in note for note in named.notes)


def test_predictions_that_stray_from_english_are_scored_with_a_warning():
    result = evaluate(CAPTIONS["zh"], CAPTIONS["en"], metrics="bleu")
    assert any("6 of 6 predictions are not in Latin" in note for note in result.notes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Xi Jinping (习近平) speaks.", False),
        ("Vladimir Putin (Владимир Владимирович Путин) in Moscow.", False),
        ("Nguyễn Phú Trọng, Đặng Thị Ngọc Thịnh — “Erdoğan”", False),
        ("BBC记者在Washington报道", True),
        ("Apple представила iPhone в Москве", True),
        *((texts[0], code not in ("en", "fr", "id")) for code, texts in CAPTIONS.items()),
    ],
)
def test_a_foreign_name_does_not_make_a_foreign_text(text, expected):
    assert is_in_another_script(text) == expected


def test_munichus_equals_the_libraries_on_awkward_text():
    samples = rows(*CAPTIONS)
    for row in samples[::2]:
        row["caption"] = (
            unicodedata.normalize("NFD", row["caption"]) + "\u3000 x-\ny  &amp; 3.5, \u095b"
        )
        row["reference"] += " xy & \u091c\u093c "
    samples[1]["caption"] = ""
    result = evaluate(samples, **MUNICHUS)
    assert_agrees(result, multilingual_baseline.scores(samples))
    assert result.entities == {}
    for package in ("sacrebleu", "jieba", "mecab-python3", "unidic-lite"):
        assert f"|{package}:{metadata.version(package)}|" in result.signature


def test_munichus_on_real_sentences(real_data):
    expected = json.loads((real_data / "expected/ten-languages.munichus.json").read_bytes())
    assert_agrees(evaluate(real_data / "ten-languages.jsonl", **MUNICHUS), expected)


TEXTS = st.lists(st.sampled_from(["a", "b", "cd", "e."]), min_size=1, max_size=7).map(" ".join)


@settings(max_examples=60)
@given(st.lists(st.tuples(TEXTS | st.just(""), TEXTS, TEXTS), min_size=1, max_size=2))
def test_the_formulas_are_sacrebleus_even_for_tiny_corpora(samples):
    predictions, *references = zip(*samples, strict=True)
    records = [{"caption": ours, "references": theirs} for ours, *theirs in samples]
    scores = evaluate(records, metrics="bleu,chrf", language="en", clean=False, **MUNICHUS).scores
    assert scores["bleu4"] == pytest.approx(sacrebleu.corpus_bleu(predictions, references).score)
    assert scores["chrf"] == pytest.approx(sacrebleu.corpus_chrf(predictions, references).score)


def test_each_language_counts_equally_in_intervals_and_tests():
    worse, better = rows("fr", "hi", shift=3), rows("fr", "hi")
    many = [row | {"id": f"{row['id']}+{n}"} for n in range(5) for row in rows("en", shift=0)]
    first, second = compare([worse + many, better + many], resamples=200, **MUNICHUS).systems
    for column, score in second.scores.items():
        assert score == pytest.approx(
            np.mean([own[column] for own in by_language(second).values()])
        )
        low, high = second.intervals[column]
        assert low <= score <= high
    assert second.figure("differences", "chrf") == second.scores["chrf"] - first.scores["chrf"]
    assert second.to_dict()["groups"]["language"]["en"]["p_values"]["chrf"] == 1


def test_the_language_must_be_known_and_is_never_overruled():
    japanese = CAPTIONS["ja"][::-1], CAPTIONS["ja"]
    with pytest.raises(NewscapError, match="--language"):
        evaluate(*japanese, **MUNICHUS)
    with pytest.raises(NewscapError, match="its language is 'fr'"):
        evaluate(rows("fr"), language="en", **MUNICHUS)
    spellings = [
        evaluate(*japanese, language=name, **MUNICHUS) for name in ("ja", "ja-JP", "Japanese")
    ]
    assert spellings[0].scores == spellings[1].scores == spellings[2].scores


def test_a_language_without_spaces_or_a_segmenter_gets_chrf_alone():
    result = evaluate(THAI, THAI, language="th", ci=True, **MUNICHUS)
    assert result.scores == {"bleu4": None, "chrf": 100, "cider": None}
    assert result.intervals["cider"] is None
    assert sum("undefined" in note for note in result.notes) == 1


def test_a_countrys_code_for_a_language_draws_the_right_one():
    rows = [{"caption": "東京の雨", "reference": text} for text in ("東京は雨です", "大阪は雪です")]
    result = evaluate(rows, language="jp", **MUNICHUS)
    assert any("For its language, write ja." in note for note in result.notes)


@pytest.mark.parametrize("metric", ["meteor", "style"])
def test_a_metric_made_for_english_says_so(metric):
    def warns(language):
        result = evaluate(rows(language), metrics=metric, **MUNICHUS)
        return any("rules for English" in note for note in result.notes)

    assert warns("fr")
    assert not warns("en")
    with pytest.raises(NewscapError, match="munichus"):
        evaluate(rows("fr"), metrics=metric)


def test_a_missing_segmenter_is_an_error_that_names_the_extra(monkeypatch):
    def version(package, installed=metadata.version):
        return installed("no-such-package" if package == "jieba" else package)

    monkeypatch.setattr(metadata, "version", version)
    with pytest.raises(NewscapError, match=r"jieba.*\[multilingual\]"):
        evaluate(rows("zh"), **MUNICHUS)


def test_rewards_are_the_per_sample_scores_of_each_language():
    samples = rows("en", "ja", "zh")[::-1]
    references = [{key: row[key] for key in ("id", "language", "reference")} for row in samples]
    scorer = pickle.loads(pickle.dumps(Scorer(references, **MUNICHUS)))
    rewards = scorer.rewards([row["caption"] for row in samples], [row["id"] for row in samples])
    scored = list(evaluate(samples, **MUNICHUS).per_sample())
    for column in ("bleu4", "chrf", "cider"):
        assert rewards[column] == pytest.approx([row["scores"][column] for row in scored])


def test_no_caption_stops_the_rewards_of_any_language():
    samples = rows("ja", "zh", "ar")
    references = [{key: row[key] for key in ("id", "language", "reference")} for row in samples]
    scorer = Scorer(references, **MUNICHUS)
    for caption in ("\0", "a\0b", "\ud83d", "<think>", "[1, 2", "\n", "。" * 5000, None):
        for values in scorer.rewards([caption] * 3, ["ja-0", "zh-0", "ar-0"]).values():
            assert np.isfinite(values).all()


def test_chrf_needs_no_protocol_for_its_language():
    predictions, references = CAPTIONS["zh"][::-1], CAPTIONS["zh"]
    expected = sacrebleu.corpus_chrf(predictions, [references]).score
    assert evaluate(predictions, references, metrics="chrf").scores["chrf"] == pytest.approx(
        expected
    )
