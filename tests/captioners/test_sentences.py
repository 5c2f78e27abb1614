"""The baselines and contexts that choose sentences."""

import subprocess
import sys
from dataclasses import replace

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from newscap_bench.captioners.articles import ArticleReader
from newscap_bench.captioners.captioner import CaptionInput
from newscap_bench.captioners.prompt import Prompt
from newscap_bench.datasets.sample import Paragraph
from tests.captioners.stories import read_lines, store

WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys("torch transformers open_clip accelerate tokenizers".split()))
from newscap_bench.cli import main
for name in ("lead", "oracle", "nearest"):
    main(["predict", f"{name}-sentence", "-o", f"{sys.argv[1]}/{name}", *sys.argv[2:]],
         standalone_mode=False)
"""


def test_only_clip_needs_torch(news, splitter, tmp_path):
    options = [tmp_path, "--dataset", news, "--set", f"ner={splitter}"]
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *options], capture_output=True)
    lead, oracle = read_lines(tmp_path / "lead")[1], read_lines(tmp_path / "oracle")[1]
    assert lead["caption"] == "The council met on day 1." and "upper_bound" not in lead
    assert oracle["caption"] == "Ada Moreno left early." and oracle["upper_bound"] is True
    assert b'pip install ".[model]"' in done.stderr and not (tmp_path / "nearest").exists()


def test_an_empty_article_is_unusable(cli, twelve, splitter, output):
    name = store("one-empty", [replace(twelve[0], article=" ", headline=None), twelve[1]])
    command = ["predict", "lead-sentence", "--dataset", name, "-o", output, f"--set=ner={splitter}"]
    assert "'test0': its article is empty" in cli(*command, exit_code=2).stderr
    cli(*command, "--skip-unusable")
    assert [line.get("skipped") for line in read_lines(output)] == ["its article is empty", None]


@pytest.fixture
def long_story(twelve):
    """Paragraphs of 300 words, with the image before the last two."""
    paragraphs = [Paragraph(f"Part {n} begins. {'word ' * 296}ends.") for n in range(6)]
    article = "\n".join(paragraph.text for paragraph in paragraphs)
    sections = (*paragraphs[:4], None, *paragraphs[4:])
    return replace(twelve[0], article=article, sections=sections, image_position=4)


def test_the_window_is_measured_in_tokens(long_story, tmp_path):
    words = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    words.save(str(tmp_path / "tokenizer.json"))
    prompt = Prompt("{article}", "window", 9999, reader=ArticleReader(bart=str(tmp_path)))
    ((_, text),) = prompt.texts([CaptionInput.of(long_story)])
    assert [line[:7] for line in text.split("\n") if line] == [
        *("Story 0", "Part 0 ", "Part 3 ", "Part 4 ")
    ]


def test_the_lead_of_a_window_needs_no_tokeniser(cli, long_story, splitter, output):
    options = ["--dataset", store("long", [long_story]), "-o", output, "--set=bart=/nowhere/at/all"]
    cli("predict", "lead-sentence", *options, f"--set=ner={splitter}")
    assert read_lines(output)[0]["caption"] == "Part 0 begins."


def test_a_split_without_references(cli, twelve, splitter, output):
    name = store("hidden", [replace(story, reference=None) for story in twelve[:2]])
    options = ["--dataset", name, "-o", output, f"--set=ner={splitter}"]
    assert "references" in cli("predict", "oracle-sentence", *options, exit_code=2).stderr
    assert not output.parent.exists()
    cli("predict", "lead-sentence", *options)
    assert len(read_lines(output)) == 2
