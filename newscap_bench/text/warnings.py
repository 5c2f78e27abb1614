"""Texts that are probably not what was meant: a warning, or a refusal where most are broken."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import median

from newscap_bench.errors import InputError, quoted
from newscap_bench.records.record import Record
from newscap_bench.records.resemblance import resembles_strangers_as_much, spread
from newscap_bench.text import cleaning
from newscap_bench.text.search import SideTexts, Test

_SUBWORD_MARK = re.compile(r"@@(?: |$)|(?:^| )##\w|[▁ĠĊ]\w|</w>")
_TOKENISED = re.compile(r" (?:[,.;!?](?: |$)|'s\b|n't\b|@-@ |-[LR]RB-)|&(?:apos|quot);")
_FILE_NAME = r"[!-~]+\.(?i:jpe?g|png|webp|gif)\b"
_NOT_A_CAPTION = re.compile(
    rf"\s*(?:{_FILE_NAME}|(?=\S*\d)[!-~]+\s*$|(?:nan|None|null|#[A-Z/]+[?!]?)\s*$)"
)
_PRINTED_OBJECT = re.compile(r"""\s*\[?(?:[\w.]+\(\w+=|content=['"]|b(['"]).*\1\s*$)""", re.DOTALL)
_NO_ANSWER = re.compile(
    r"As an AI|\w*(?:Error|ERROR)(?: code)?: "
    r"|(?:I['’]m sorry|I am sorry|Sorry|I apologi[sz]e)\W+(?:but )?I\b"
    r"|I(?: can(?:['’]|no)t|(?:['’]m| am) (?:unable|not able) to) "
    r"(?:help|assist|identify|provide|see|view|describe|generate|write|caption)"
)
_SEVERAL = re.compile(r"\S[ \r]*\n[ \r]*\n\s*\S|\n\W*2[.)] |\bOption (?:2|B)\b")
_LINE_NUMBER = re.compile(r"\s*\d+[.):]?\s")
_LOOP = re.compile(r"(?<!\S)((?:\S+ ){1,8}?)\1{3}|(?<!\S)((?:\S+ ){5,40}?)\2{2}|(\S{1,8}?)\3{29}")
_NOT_A_WORD = re.compile(r"[\W_]+")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{3,}")
_MARKUP = re.compile(r"</?(?!unk>)[a-z][\w-]*(?: [\w-]+=[^<>]*)?/?>|```|\*\*\w")
_ECHO = "echo the prompt or a chat's turns"
_FEWEST_TO_COMPARE = 5


def refuse_broken_predictions(samples: Sequence[Record]) -> None:
    _refuse_if_most(samples, SideTexts.predictions)


def refuse_broken_references(samples: Sequence[Record]) -> None:
    _refuse_if_most(samples, SideTexts.references)


def _refuse_if_most(
    samples: Sequence[Record], side: Callable[[Sequence[Record]], SideTexts]
) -> None:
    """A score of such text measures the debris, so the user must say which they want."""

    def broken(looked_at: SideTexts) -> dict[str, list[int]]:
        findings = _tokens_and_thoughts(looked_at)
        if looked_at.noun == "predictions":
            findings[_ECHO] = _echoes(looked_at)
        return findings

    def share(findings: dict[str, list[int]], among: SideTexts) -> float:
        return len(set().union(*findings.values())) / max(sum(map(bool, among.texts)), 1)

    first_look = side(spread(samples))
    if share(broken(first_look), first_look) > 0.25:
        captions = side(samples)
        findings = broken(captions)
        if share(findings, captions) > 0.5:
            finding = max(findings, key=lambda finding: len(findings[finding]))
            remedy = "Pass --clean to remove them, or --no-clean to score them as words."
            raise InputError(*captions.warn(findings[finding], finding, remedy))


def suspicious_text(
    samples: Sequence[Record], cased: bool, cleaned: bool, private: bool = False
) -> list[str]:
    """`cased` tells whether the protocol keeps case and does no tokenising of its own.

    With `private`, no reference is quoted.
    """
    if not samples:
        return []
    predictions, references = SideTexts.predictions(samples), SideTexts.references(samples, private)
    clean = "Remove them before scoring." if cleaned else "Pass --clean to remove them."
    debris = [
        *_leftovers(predictions, f"They are scored as words. {clean}"),
        *_leftovers(references, f"They are scored as words. {clean}"),
        *_chat(predictions, references, f"They are scored as words. {clean}"),
    ]
    # Each of these three would only repeat the one before it.
    warnings = debris or [*_markup(predictions)] or [*_shared_ends(predictions, references)]
    warnings += [*_no_single_caption(predictions), *_loops(predictions)]
    truncated = [index for index, sample in enumerate(samples) if sample.truncated]
    remedy = "Predict them again with more --max-new-tokens, or with a prompt that asks for less."
    warnings += predictions.warn(truncated, "were truncated at the token limit", remedy)
    if references.texts:
        warnings += _spelling(predictions, references) if cased else ()
        warnings += [*_copies(predictions, private), *_lengths(predictions, references)]
        warnings += _strangers(samples)
    return warnings


def _tokens_and_thoughts(captions: SideTexts) -> dict[str, list[int]]:
    found = captions.holding(cleaning.SPECIAL_TOKEN.search, "<[")
    token = cleaning.SPECIAL_TOKEN.findall(captions.texts[found[0]])[0] if found else ""
    patterns = (cleaning.THINK_OPENS, cleaning.THINK_CLOSES)
    signs = (*"<[◁", "analysis", "assistantfinal")
    thinking = captions.holding(lambda text: any(p.search(text) for p in patterns), signs)
    return {"hold think blocks": thinking, f"hold special tokens such as {token}": found}


def _leftovers(captions: SideTexts, remedy: str) -> Iterator[str]:
    """What a model, a tokeniser or a script leaves in the texts of either side."""
    texts = captions.texts
    for finding, found in _tokens_and_thoughts(captions).items():
        yield from captions.warn(found, finding, remedy)
    yield from captions.warn(
        captions.holding(
            lambda text: _SUBWORD_MARK.search(cleaning.SPECIAL_TOKEN.sub("", text)), "@#▁ĠĊ<"
        ),
        "hold subword marks",
        "Decode them with the model's tokeniser.",
    )
    yield from captions.warn(
        captions.holding(_PRINTED_OBJECT.match, ("=", "b'", 'b"')),
        "are objects or bytes as Python prints them",
        "Save the text that they hold.",
    )
    yield from captions.warn(
        captions.common(
            lambda i: _NOT_A_CAPTION.match(texts[i]) or texts[i] == captions.samples[i].id, 0.1
        ),
        "are ids, file names or placeholders rather than captions",
        f"Check the file, or name the right field with --{captions.noun[:-1]}-field.",
    )
    if len(texts) >= _FEWEST_TO_COMPARE:
        numbered = captions.common(_on(texts, _LINE_NUMBER.match), 0.9)
        advice = "It is scored as a word. If it only numbers the lines, remove it."
        yield from captions.warn(numbered, "begin with a number", advice)


def _echoes(predictions: SideTexts) -> list[int]:
    requests = (*cleaning.REQUESTS, "Please ", "\nCaption")
    echoes = {
        *predictions.holding(cleaning.REPLY_STARTS.search, ":\n<["),
        *predictions.holding(cleaning.echoes_a_turn, ":\n"),
        *predictions.holding(cleaning.INSTRUCTION.search, requests),
    }
    for index, sample in enumerate(predictions.samples):
        if sample.prompt and cleaning.echoed_length(predictions.texts[index], sample.prompt):
            echoes.add(index)
    return sorted(echoes)


def _chat(predictions: SideTexts, references: SideTexts, remedy: str) -> Iterator[str]:
    texts, echoes = predictions.texts, _echoes(predictions)
    preambles = predictions.holding(cleaning.PREAMBLE.match, ":\n!")
    is_shared = cleaning.shared_opening(predictions.spread().texts, ())  # A quick first look.
    if is_shared and not (echoes or preambles) and cleaning.shared_opening(texts, references.texts):
        echoes = [index for index, text in enumerate(texts) if text]
    yield from predictions.warn(echoes, _ECHO, remedy)
    yield from predictions.warn(preambles, "open with chat preambles or labels", remedy)

    # Whatever else cleaning would remove. Now and then, a real caption is all one quotation.
    marked = predictions.holding(_has_debris, (*"\n<>`*_\\", "USER:", "###", "Note:"))
    usual = references.share(_on(references.texts, _is_wrapped))
    marked += predictions.common(_on(texts, _is_wrapped), usual + 0.02)
    others = sorted(set(marked) - {*echoes, *preambles})
    yield from predictions.warn(
        others, "have markup, quotation marks or remarks around them", remedy
    )


def _has_debris(text: str) -> bool:
    """Special tokens and think blocks have warnings of their own."""
    return not cleaning.has_token_or_thought(text) and cleaning.clean_caption(text) != text


def _markup(predictions: SideTexts) -> Iterator[str]:
    """What --clean leaves, since it cannot tell which part is the caption."""
    found = predictions.holding(_MARKUP.search, "<`*")
    yield from predictions.warn(found, "hold markup", "It is scored as words, so remove it.")


def _shared_ends(predictions: SideTexts, references: SideTexts) -> Iterator[str]:
    """A label or a token of any spelling shows in standing at the same end of most texts."""
    remedy = "That is scored as words. If it is no part of the captions, remove it."
    for verb, one, two in (
        ("begin", slice(1), slice(2)),
        ("end", slice(-1, None), slice(-2, None)),
    ):
        findings: list[str] = []
        for captions in (predictions, references):
            words, share = _commonest(captions, one)
            if share >= 0.9 and _is_odd(words[0], verb, captions):
                finding = f"{verb} with {'one word' if captions.private else quoted(words[0])}"
                findings += captions.warn(_all_with(captions, one, words), finding, remedy)
        words, share = _commonest(predictions, two)
        if not findings and share > 0.5 and _share_with(references, two, words) < share / 5:
            finding = f"{verb} with {quoted(' '.join(words))}, unlike the references"
            findings += predictions.warn(_all_with(predictions, two, words), finding, remedy)
        yield from findings


def _commonest(captions: SideTexts, end: slice) -> tuple[list[str], float]:
    """The words at that end of the most texts, and their share. Equal texts count once."""
    texts = set(captions.spread().texts) - {""}
    if len(texts) < _FEWEST_TO_COMPARE:
        return [], 0
    ((words, count),) = Counter(tuple(text.split()[end]) for text in texts).most_common(1)
    return list(words), count / len(texts)


def _share_with(captions: SideTexts, end: slice, words: list[str]) -> float:
    """Case and punctuation aside, which have warnings of their own."""
    wanted = _letters("".join(words))
    ends = [_letters(text) for text in captions.spread().texts]
    has = str.endswith if end.stop is None else str.startswith
    return sum(has(text, wanted) for text in ends) / len(ends) if ends else 0


def _all_with(captions: SideTexts, end: slice, words: list[str]) -> list[int]:
    return [index for index, text in enumerate(captions.texts) if text.split()[end] == words]


def _is_odd(word: str, verb: str, captions: SideTexts) -> bool:
    """An ordinary word is spelt as a sentence's first or last, or stands inside the texts too."""
    if word.casefold() in ("a", "an", "the") or not _letters(word):
        return False
    if (word.istitle() and word.isalpha()) if verb == "begin" else word[-1] in ".!?":
        return False
    return not any(word in text.split()[1:-1] for text in captions.spread().texts)


def _lengths(predictions: SideTexts, references: SideTexts) -> Iterator[str]:
    lengths = [len(text) for text in predictions.spread().texts if text]
    if len(lengths) >= _FEWEST_TO_COMPARE:
        limit = 3 * median(lengths)
        yield from references.warn(
            references.common(lambda index: len(references.texts[index]) > limit, 0.5),
            "are over three times as long as the usual prediction",
            "Are they articles, or several references in one text? Give several as a list.",
        )


def _strangers(samples: Sequence[Record]) -> Iterator[str]:
    strangers, looked_at = resembles_strangers_as_much(samples)
    if strangers:
        yield (
            "The predictions resemble their own references no more than other samples': "
            f"{len(strangers):,} of {looked_at:,} that were tried fit others at least as well "
            f"(first: {strangers[0].place}: {quoted(strangers[0].prediction)}). Are they of the "
            "same samples, and paired rightly?"
        )


def _letters(text: str) -> str:
    return _NOT_A_WORD.sub("", text).casefold()


def _is_wrapped(text: str) -> bool:
    return cleaning.unwrapped(text.strip()) != text.strip()


def _no_single_caption(predictions: SideTexts) -> Iterator[str]:
    """What cleaning cannot mend."""
    yield from predictions.warn(
        predictions.holding(_NO_ANSWER.match, ("I ", "I'm", "I’m", "As an AI", "Error", "ERROR")),
        "are a refusal or an error",
        "Predict them again, or report how many there were.",
    )
    yield from predictions.warn(
        predictions.holding(
            lambda text: _SEVERAL.search(cleaning.clean_caption(text)), ("\n", "Option")
        ),
        "hold several paragraphs or options",
        "All are scored as one caption, so keep only one.",
    )


def _loops(predictions: SideTexts) -> Iterator[str]:
    def loops(text: str) -> bool:
        words = text.split()
        repeats = len(words) - len(set(words)) > 4 or len(text) > 12 * len(words) + 20
        return repeats and bool(_LOOP.search(" ".join(words[-200:])[-1500:] + " "))

    # A loop that matters covers the middle or the end of its text, so a piece from there recurs.
    found = [
        index
        for index, text in enumerate(predictions.texts)
        if text.count(text[-10:-4]) > 2 or text.count(text[len(text) // 2 :][:6]) > 2
        if loops(text)
    ]
    # Any real system loops once or twice in ten thousand captions, which moves no score.
    if len(found) >= len(predictions.texts) / 1000:
        remedy = "Check the end token, the length limit and the repetition penalty in decoding."
        yield from predictions.warn(found, "fall into a repetition loop", remedy)


def _spelling(predictions: SideTexts, references: SideTexts) -> Iterator[str]:
    """Habits of the predictions that the references do not share."""
    remedy = "This protocol counts that against them, and --protocol coco does not."

    def excess(test: Callable[[str], object], lead: float) -> list[int]:
        usual = references.share(_on(references.texts, test))
        return predictions.common(_on(predictions.texts, test), usual + lead)

    def lowers_a_name(index: int) -> bool:
        names = _NAME.findall(" ".join(predictions.samples[index].references))
        words = set(_NOT_A_WORD.split(predictions.texts[index]))
        return any(name.lower() in words for name in names)

    lowered = excess(str.islower, 0.4)
    # A caption that names nobody has only its first capital too, and nothing is wrong with that.
    if not lowered and predictions.share(lowers_a_name) > 0.25:
        lowered = excess(lambda text: text[1:].islower(), 0.5)
    yield from predictions.warn(lowered, "are in lower case, unlike the references", remedy)
    tokenised = excess(_TOKENISED.search, 0.2)
    yield from predictions.warn(
        tokenised, "have tokenised punctuation, unlike the references", remedy
    )


def _on(texts: list[str], test: Callable[[str], object]) -> Test:
    return lambda index: test(texts[index])


def _copies(predictions: SideTexts, private: bool) -> Iterator[str]:
    def copies(index: int) -> bool:
        references = predictions.samples[index].references
        return _letters(predictions.texts[index]) in map(_letters, references)

    yield from replace(predictions, private=private).warn(
        predictions.common(copies, 0.9),
        "equal their references, case and punctuation aside",
        "Name the right fields with --prediction-field and --reference-field.",
    )
