"""What --clean removes draws a warning without it, and a real caption draws neither."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from newscap_bench import NewscapError
from newscap_bench.records.record import MAX_CAPTION_CHARACTERS, Record
from newscap_bench.records.source import Reading, read_source
from newscap_bench.text.cleaning import clean_caption, clean_records
from newscap_bench.text.warnings import suspicious_text
from tests.scoring.captions import PREDICTIONS, REFERENCES

PROMPT = "Write a news caption for this photo."


def samples(predictions, references=REFERENCES, prompt=None):
    pairs = enumerate(zip(predictions, references, strict=True), 1)
    return [Record(f"line {n}", f"a{n}", p, (r,), prompt=prompt) for n, (p, r) in pairs]


def warned(records, cased=True):
    return " ".join(suspicious_text(records, cased, cleaned=False))


@pytest.mark.parametrize(
    ("reply", "finding"),
    [
        ("</s><s>{}</s><pad><pad>", "special tokens"),
        ("{}<|im_end|>\n<|endoftext|>", "special tokens"),
        ("{}<|eot_id|>And then more.", "special tokens"),
        ("<bos>{}<end_of_turn>", "special tokens"),
        ("{}<｜end▁of▁sentence｜>", "special tokens"),
        ("[CLS] {} [SEP] [PAD]", "special tokens"),
        ("<start> {} <END>", "special tokens"),
        ("{}<end_of_utterance>", "special tokens"),
        ("<think>\nThe user wants a caption.\n</think>\n\n{}", "think blocks"),
        ("The template opened this thought.</think>{}", "think blocks"),
        ("<think>Hm.</think><answer>{}</answer>", "think blocks"),
        (f"USER:  \n{PROMPT} ASSISTANT: {{}}", "echo the prompt"),
        (f"system\nYou are helpful.\nuser\n{PROMPT}\nassistant\n{{}}", "echo the prompt"),
        (f"user\n\n{PROMPT}assistant\n\n{{}}", "echo the prompt"),
        (f"User: {PROMPT} Assistant: {{}}", "echo the prompt"),
        (f"[INST] <image>\n{PROMPT} [/INST] {{}}", "echo the prompt"),
        (f"<|im_start|>user\n{PROMPT}<|im_end|>\n<|im_start|>assistant\n{{}}<|im_end|>", "echo"),
        ("Question: What is shown? Answer: {}", "echo the prompt"),
        (f"{PROMPT} {{}}", "echo the prompt"),
        (f"{PROMPT}\nCaption: {{}}", "echo the prompt"),
        ("News article: The ferry sank.Generate news image caption: {}", "echo the prompt"),
        ("Here is a caption:\n\n**{}**\n\nLet me know if you want another.", "preambles"),
        ("Sure! Here is a caption: {}", "preambles"),
        ("Here's a possible news caption for the image:\n\n“{}”", "preambles"),
        ("Certainly, here is a caption for the photo.\n\n{}", "preambles"),
        ("**Caption:** *{}*", "preambles"),
        ("**Caption: {}**", "preambles"),
        ("Based on the article, a suitable caption would be: {}", "preambles"),
        ("The caption for this image is: {}", "preambles"),
        ("I'd be happy to help with that! {}", "preambles"),
        ("Output: {}", "preambles"),
        ("Sure thing! Here you go: {}", "preambles"),
        ("assistant: {}", "echo the prompt"),
        ("<|think|>Hm.<|/think|>{}", "think blocks"),
        ("<THINK>Hm.</THINK>{}", "think blocks"),
        ("Response:\n{}", "preambles"),
        ("{}<|im_end|>\n<|im_start|>user\nMore.<|im_end|>\n<|im_start|>assistant\nNo.", "special"),
        ("{}</s> USER: And the next? ASSISTANT: A second photo.</s>", "special tokens"),
        ("{}<turn|>", "special tokens"),
        ("<seed:think>Hm.</seed:think>{}<seed:eos>", "think blocks"),
        ("<|channel>thought\nHm.<channel|>{}", "think blocks"),
        ("analysisWe need a caption.assistantfinal{}", "think blocks"),
        ("<caption>{}</caption>", "markup"),
        ("```text\n{}\n```", "markup"),
        ("\\boxed{{{}}}", "markup"),
        ("{}\n\nNote: I cannot identify people.", "remarks"),
        ("{}\n\nThis caption conveys the mood of the article.", "remarks"),
        ("Predicted caption: {}", "labels"),
    ],
)
@pytest.mark.parametrize("prompt", [None, f"<image>\n{PROMPT}"])
def test_the_caption_is_taken_out_of_a_reply(reply, finding, prompt):
    records = samples([reply.format(text) for text in PREDICTIONS], prompt=prompt)
    warning = warned(records)
    assert all(part in warning for part in (finding, "3 of 3 predictions", "line 1", "--clean"))
    assert clean_records(records) == 3
    assert [record.prediction for record in records] == PREDICTIONS
    assert suspicious_text(records, cased=True, cleaned=True) == []


@pytest.mark.parametrize("marks", ['""', "“”", "''", ["**", "**"], ["```\n", "\n```"]])
def test_wrapping_marks_go(marks):
    for caption in ("The mayor's new ferry.", 'A poster for "Hamlet" in Lyon.', PREDICTIONS[1]):
        assert clean_caption(f"{marks[0]}{caption}{marks[1]}") == caption


@pytest.mark.parametrize(
    "caption",
    [
        '"We won," said the coach, "at last."',
        "“Hamlet” meets “Macbeth”",
        "'Hamlet' and 'Macbeth'",
        "From left: Ilsa Brandvold and her assistant: Tomas Quill.",
        "Assistant Coach Tomas Quill, left.",
        "Here is where the ferry sank: a reef off Bergen.",
        "Sure Start centers are closing.",
        "Question time: the mayor takes the floor.",
        "System failure: commuters wait in Lyon.",
        "Human rights: a march in Lyon.",
        "Of course, the ferry was late.",
        "The cast of M*A*S*H, with Ilsa [sic] and 3 < 4 > 2.",
        "A stall at the #MeToo march, run by @ilsa.",
        " Spaces  are for\ntidying. ",
        "Write a letter, the mayor said.",
        "A still from “Please Remove the photo: a memoir” by Ilsa Brandvold.",
        "The ferry in 1990.\nIt was sold in 2001.",
        "The ferry in 1990.\n\nIt sails again in May.",
        "The ferry in 1990.\nNote: the funnel is new.",
        "Glad to help, volunteers sort food in Queens. The pantry opened in May.",
        "Happy to help! Volunteers sort food in Queens.",
        "I can help, said the mayor. He did.",
        "A sign in Oslo. Please do not touch the photo. It is old.",
        "Create a stir in the photo world: that is her aim. She is 30.",
        "Mayor <unk> in [UNK], on Monday.",
    ],
)
def test_a_clean_caption_is_left_alone(caption):
    assert clean_caption(caption, PROMPT) == caption
    warning = warned(samples([caption, *PREDICTIONS[1:]]))
    assert "several paragraphs" in warning if "\n\n" in caption else warning == ""


def test_an_opening_that_all_predictions_share_is_a_prompt():
    captions = PREDICTIONS + REFERENCES
    records = samples([f"What would the paper print? {text}" for text in captions], captions[::-1])
    assert "6 of 6 predictions echo the prompt" in warned(records)
    assert clean_records(records) == 6
    assert [record.prediction for record in records] == captions


def test_an_opening_that_the_references_have_too_is_the_newspapers_style():
    captions = [f"From left to right: {text}" for text in PREDICTIONS + REFERENCES]
    records = samples(captions, captions[::-1])
    assert warned(records) == ""
    assert clean_records(records) == 0


@pytest.mark.parametrize(
    ("reply", "caption"),
    [
        ('{"caption": "A ferry \\"sinks\\" in Osl', 'A ferry "sinks" in Osl'),
        ('```json\n{"caption": "A ferry.", "why": ', "A ferry."),
        ('["A ferry.", "A boat."]', "A ferry."),
        ('{"error": "timed out"}', ""),
    ],
)
def test_one_malformed_reply_does_not_stop_cleaning(reply, caption):
    rows = [{"caption": text} for text in (reply, *PREDICTIONS)]
    with pytest.raises(NewscapError, match="--clean"):
        read_source(rows, "predictions")
    records = read_source(rows, "predictions", Reading(clean=True)).records
    assert clean_records(records) == 1
    assert [record.prediction for record in records] == [caption, *PREDICTIONS]


def test_cleaning_does_not_guess_where_most_replies_are_objects():
    replies = [f'{{"title": "{n}", "summary": "A ferry in Oslo, {n}."}}' for n in range(3)]
    with pytest.raises(NewscapError, match="must be text"):
        read_source([{"caption": text} for text in replies], "predictions", Reading(clean=True))


def test_a_thought_that_never_ends_leaves_nothing():
    assert clean_caption("<think>Let me see. The photo shows") == ""


@pytest.mark.parametrize(
    ("text", "cleaned"), [("on and " * 4000, "on and on"), ("Caf\ud83d", "Caf\ufffd")]
)
def test_what_is_refused_without_cleaning_is_mended_with_it(text, cleaned):
    with pytest.raises(NewscapError, match="--clean"):
        read_source([text], "predictions")
    records = read_source([text], "predictions", Reading(clean=True)).records
    assert clean_records(records) == 1
    assert (
        read_source([records[0].prediction], "predictions")
        .records[0]
        .prediction.startswith(cleaned)
    )


PIECES = [
    "<think>",
    "</think>",
    "</s>",
    '"',
    "**",
    "Caption:",
    "USER:",
    " ",
    "\n",
    "a",
    "\ud83d",
    "b " * 2000,
]


@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_cleaned_text_can_be_scored(text):
    caption = clean_caption(text, PROMPT)
    assert len(caption.encode().decode()) <= MAX_CAPTION_CHARACTERS


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (lambda text: text.replace("or", "@@ or"), "subword marks"),
        (lambda text: text.replace("he ", " ##he "), "subword marks"),
        (lambda text: text.replace(" ", " ▁"), "subword marks"),
        (lambda text: text.replace(" ", "Ġ"), "subword marks"),
        (lambda text: text[:-1] + " .", "tokenised punctuation"),
        (str.lower, "lower case"),
        (lambda text: text + " in Lyon," * 5, "repetition loop"),
        (lambda text: " ".join([text] * 3), "repetition loop"),
        (lambda text: "!" * 80, "repetition loop"),
        (lambda text: f"photos/{len(text)}.jpg", "file names"),
        (lambda text: f"{len(text)}.jpg {text}", "file names"),
        (lambda text: f"58f1ddf9_{len(text)}", "ids"),
        (lambda text: "I'm sorry, but I can't identify people in images.", "a refusal"),
        (lambda text: text.capitalize(), "lower case"),
        (lambda text: f"ChatCompletionMessage(content={text!r})", "as Python prints them"),
        (lambda text: str(text.encode()), "as Python prints them"),
        (lambda text: f"Option 1: {text}\nOption 2: A crowd.", "several paragraphs or options"),
    ],
)
def test_texts_that_look_wrong(change, finding):
    warning = warned(samples(map(change, PREDICTIONS)))
    assert finding in warning
    assert "of 3 predictions" in warning
    assert "--clean" not in warning


def test_references_are_checked_too():
    warning = warned(samples(PREDICTIONS, [f"<s>{text}</s>" for text in REFERENCES]))
    assert "3 of 3 references hold special tokens" in warning


def test_case_matters_only_where_it_costs():
    lowered = [text.lower() for text in PREDICTIONS]
    assert warned(samples(lowered), cased=False) == ""
    assert warned(samples(lowered, [text.lower() for text in REFERENCES])) == ""


def test_captions_that_name_nobody_are_not_in_lower_case():
    assert warned(samples(["A man in a suit.", "Two people on a boat.", "A crowd."])) == ""


def test_references_in_disguise():
    disguised = [text.upper().replace(",", "").strip(".") for text in REFERENCES]
    assert "3 of 3 predictions equal their references" in warned(samples(disguised))


@pytest.mark.parametrize(
    ("name", "true_warning"),
    [
        ("timing-23k", None),
        ("nyt-40", None),
        ("tell/generations", None),
        ("coco-1k", "lower case"),
        ("concadia-a", "tokenised punctuation"),
        ("concadia-b", "tokenised punctuation"),
    ],
)
def test_real_outputs_draw_no_false_warning(real_data, name, true_warning):
    records = read_source(real_data / f"{name}.jsonl", "predictions").records
    warnings = suspicious_text(records, cased=True, cleaned=False)
    assert [true_warning in warning for warning in warnings] == [True] * bool(true_warning)
    assert suspicious_text(records, cased=False, cleaned=False) == []
