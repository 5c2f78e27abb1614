"""The prompt, and the chat export that writes it."""

import json
from dataclasses import replace

import pytest

from newscap_bench.captioners.articles import ArticleReader
from newscap_bench.captioners.captioner import CaptionInput
from newscap_bench.captioners.chat_export import chat_lines
from newscap_bench.captioners.prompt import Prompt, cut, read_template
from newscap_bench.errors import InputError
from tests.captioners.server import text_of
from tests.captioners.stories import read_lines, store, stories


def asked(prompt, sample):
    ((_, text),) = prompt.texts([CaptionInput.of(sample)])
    return text


def test_the_default_is_pinned(twelve):
    """Published rows name this hash. A change to the wording or the cut needs a new VERSION."""
    sample = replace(twelve[0], article=" ".join(map(str, range(600))))
    kept = " ".join(map(str, range(498)))
    assert asked(Prompt(), sample) == f"News article:Story 0\n\n{kept}Generate news image caption:"
    assert Prompt().labels["prompt_hash"] == "41b2aff4bb1b8cdc"
    assert asked(Prompt(context="none"), sample) == "Generate news image caption:"


def test_the_short_prompt_is_pinned(ask, server, twelve, output):
    ask("--prompt", "short-1")
    assert text_of(server.bodies[server.asked.index(0)]) == (
        f"News article:\nStory 0\n\n{twelve[0].article}\n\nWrite one short sentence as the news "
        "caption for the image. Reply with the caption and nothing else."
    )
    line = read_lines(output)[0]
    assert (line["prompt_settings"]["name"], line["prompt_hash"]) == ("short-1", "dbdcb7d0f27daf01")


@pytest.mark.parametrize(
    ("language", "words"),
    [
        ("en-GB", ""),
        ("ja", " in Japanese"),
        ("zh_CN", " in Chinese"),
        ("welsh", " in Welsh"),
        ("xh", ' in the language whose code is "xh"'),
    ],
)
def test_the_caption_is_asked_for_in_the_language_of_the_sample(twelve, language, words):
    sample = replace(twelve[0], language=language)
    assert asked(Prompt(), sample).endswith(f"Generate news image caption{words}:")
    assert f"sentence{words} as the" in asked(Prompt(name="short-1"), sample)
    assert asked(Prompt(" in {language}"), sample) == (words or " in English")


def test_all_that_changes_the_question_changes_the_hash():
    changes = [{}, {"words": 9}, {"image": False}, {"template": "{article}"}, {"context": "lead"}]
    changes += [{"context": "retrieved", "retrieved_sentences": count} for count in (8, 10)]
    changes += [{"context": "retrieved", "reader": ArticleReader(clip="another")}]
    assert len({Prompt(**change).labels["prompt_hash"] for change in changes}) == len(changes)


def test_the_lead(twelve, splitter):
    prompt = Prompt("{article}", "lead", reader=ArticleReader(splitter))
    lead = "The council met on day 0. It rained. Nothing was agreed."
    assert asked(prompt, twelve[0]) == f"Story 0\n\n{lead}"
    assert asked(prompt, replace(twelve[0], headline=None)) == lead
    chinese = replace(twelve[0], language="zh", article="一。他说：“二！”三？四。")
    assert asked(Prompt("{article}", "lead"), chinese) == "Story 0\n\n一。 他说：“二！” 三？"


def test_braces_in_an_article_stay_text(twelve):
    sample = replace(twelve[0], headline="{article}", article=r"{headline} {0} {{x}} { \1 \g<0>")
    prompt = Prompt('{headline}|{article}|{"caption": "{{text}}"}')
    assert asked(prompt, sample) == f'{{article}}|{sample.article}|{{"caption": "{{text}}"}}'


def test_cutting():
    assert cut(" one\n\ntwo  three four", 3) == "one\n\ntwo  three"
    assert cut("one two", 2) == "one two"
    assert len(cut("新" * 10_000, 10)) == 200


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_prompt_file_as_people_save_it(tmp_path, encoding):
    (tmp_path / "prompt.txt").write_bytes("Légende :\r\n{article}\r\n".encode(encoding))
    assert read_template(str(tmp_path / "prompt.txt")) == "Légende :\n{article}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "empty"),
        ("{article} {reference}", "{reference} is not a"),
        ("a" * 100_001, "at most"),
    ],
    ids=["empty", "unknown", "long"],
)
def test_a_bad_prompt_file(tmp_path, text, message):
    (tmp_path / "prompt.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_template(str(tmp_path / "prompt.txt"))


def test_a_prompt_without_the_article(ask, server, output, tmp_path):
    (tmp_path / "prompt.txt").write_text("Describe the photo.")
    option = ["--prompt", tmp_path / "prompt.txt"]
    assert "has no {article}" in ask(*option, "--context", "lead", exit_code=2).stderr
    assert "not shown the article" in ask(*option, "--no-image-check").stderr
    assert set(map(text_of, server.bodies)) == {"Describe the photo."}
    assert read_lines(output)[0]["prompt_settings"]["context"] == "none"


def rows_of(samples, *arguments, prompt=None, **options):
    return list(map(json.loads, chat_lines(samples, prompt or Prompt(), *arguments, **options)))


def test_the_export_asks_what_predict_does_and_holds_no_test_answer(
    cli, ask, server, twelve, output, tmp_path
):
    name = store("with-training", [*stories(tmp_path, 2, "train"), *twelve[:2]])
    options = ["--context-words", 9]
    exported = cli("data", "export", name, "--split", "all", "--format", "chat", *options).stdout
    train, _, test, _ = map(json.loads, exported.splitlines())
    ask("--concurrency", 1, *options, dataset=name)
    question = {"role": "user", "content": f"<image>{text_of(server.bodies[0])}"}
    assert test["messages"] == [question] and test["images"] == [twelve[0].image]
    assert test["prompt_hash"] == read_lines(output)[0]["prompt_hash"]
    assert train["messages"] == [question, {"role": "assistant", "content": twelve[0].reference}]


def test_each_toolchain_gets_its_form(twelve):
    (factory,), (trl,) = (rows_of(twelve[:1], name) for name in ("llamafactory", "trl"))
    assert factory["messages"][0]["content"].startswith("<image>News")
    assert factory["messages"][1] == {"role": "assistant", "content": ""}
    assert [turn["content"][:4] for turn in trl["messages"]] == ["News"]
    (row,) = rows_of([replace(twelve[0], split="train")], prompt=Prompt(image=False), answers=False)
    assert "images" not in row and "<image>" not in repr(row) and "secret" not in repr(row)


def test_there_is_one_tag_for_each_image_and_one_row_for_each_sample(twelve, capsys):
    tags = "<image> <video> <audio>"
    tagged = replace(twelve[0], split="train", article=tags, reference=tags)
    rows = rows_of([tagged, replace(twelve[1], image=None)])
    for row, images in zip(rows, (1, 0), strict=True):
        assert repr(row).count("<image>") == len(row["images"]) == images
    assert "<video>" not in repr(rows) and "<audio>" not in repr(rows)
    assert "missing for 1 sample" in capsys.readouterr().err


@pytest.mark.parametrize("sample", [[], ["--sample", 5]], ids=["whole", "sample"])
def test_the_toolchains_results_score_without_ids(cli, news, twelve, tmp_path, sample):
    exported = cli("data", "export", news, "--format", "chat", *sample).stdout
    references = {story.id: story.reference for story in twelve}
    factory, swift = [], []
    for row in map(json.loads, exported.splitlines()):
        answer, (question,) = references[row["id"]], row["messages"]
        factory.append({"prompt": f"user\n{question['content']}", "predict": answer, "label": ""})
        turns = [question, {"role": "assistant", "content": answer}]
        images = [{"bytes": None, "path": path} for path in row["images"]]
        swift.insert(0, {"response": answer, "labels": None, "messages": turns, "images": images})
    for results in (factory, swift):
        (tmp_path / "results.jsonl").write_text("\n".join(map(json.dumps, results)))
        options = ["--dataset", news, *sample, "--metrics", "rouge_l", "--format", "json"]
        scored = json.loads(cli("eval", tmp_path / "results.jsonl", *options).stdout)
        assert (scored["n"], scored["scores"]["rouge_l"]) == (len(results), pytest.approx(100))
