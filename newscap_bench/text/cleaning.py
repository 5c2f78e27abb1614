"""What --clean does: taking the caption out of a language model's reply.

warnings.py looks for the same patterns, so that a warning names --clean only where it helps.
"""

import re
from collections.abc import Sequence

from newscap_bench.records.record import MAX_CAPTION_CHARACTERS, Record
from newscap_bench.records.values import as_valid_unicode, caption_in, empty_reference

# <unk> is not among them: it is a word that the model wrote.
_TOKEN_NAMES = (
    r"s|pad|mask|eos|bos|sos|cls|sep|eot|eoa|start|end|image|img|video|answer|ENT|NONAME"
    r"|(?:start|end)_of_\w{1,20}|extra_id_\d+|unused\d+|image_\w{1,20}|IMG_CONTEXT|im_\w{1,10}"
    r"|fake_token_around_image|global-img|row_\d+_col_\d+|loc_?\d+|0x[0-9a-f]{2}"
)
SPECIAL_TOKEN = re.compile(
    # Any name with a bar or a namespace; then BART, T5, Gemma and SmolVLM; then BERT and Mistral.
    rf"<(?:[|｜](?!unk)[^<>\s]{{1,40}}>|\w{{1,40}}\|>|/?[a-z]+:\w+>|/?(?i:{_TOKEN_NAMES})>|</?SYS>>)"
    r"|\[(?:CLS|SEP|PAD|MASK|EOS|BOS|/?INST|IMG(?:_BREAK|_END)?|g?MASK|/?SYSTEM_PROMPT)\]"
    r"|\[e~\["
)
_END_TOKEN = (
    r"</s>|<(?:\w+:)?eos>|<\|(?:im_end|eot_id|eot|return)\|>|<turn\|>|\[e~\["
    r"|<[|｜]?(?i:end.?of.?(?:turn|text|sentence|utterance))\w*[|｜]?>"
    r"|<\|end\|>(?!<\|start\|>assistant<\|channel)"  # gpt-oss ends its thought so, too.
)
_THOUGHT = r"(?:\w+:)?(?i:think|thinking|thought|reasoning)\|?"
THINK_OPENS = re.compile(
    rf"<\|?{_THOUGHT}>|◁think▷|\[THINK\]|<\|channel\|?>(?:analysis|thought)|\Aanalysis(?=[A-Z])"
)
THINK_CLOSES = re.compile(
    rf"<\|?/{_THOUGHT}>|◁/think▷|\[/THINK\]"
    r"|<\|channel\|>final<\|message\|>|<channel\|>|assistantfinal"
)
# Where a chat template hands the turn to the model, with its special tokens or without them.
REPLY_STARTS = re.compile(
    r"<\|im_start\|>\s*assistant|<\|start_header_id\|>assistant<\|end_header_id\|>|<\|assistant\|>"
    r"|<｜Assistant｜>|<(?:start_of_|\|)turn>model|\[/INST\]|\bASSISTANT:"
    r"|### ?(?:Response|Assistant):"
    r"|(?:\A|\n|<end_of_utterance>)[ \t]*Assistant:|(?:\A|\n)(?:assistant|model)\r?\n"
    r"|(?<=[.?!:])assistant\r?\n|\Aassistant:"
)
_USER_TURN = re.compile(
    r"<[|｜](?i:user|system)[|｜]>|\[INST\]|\bUSER:|### ?(?:Instruction|Human|User):"
    r"|\n(?:(?:User|Human):|user\r?\n)"
)
_TURN_ENDS = re.compile(f"{REPLY_STARTS.pattern}|{_USER_TURN.pattern}|{_END_TOKEN}")
_ASKS = re.compile(r"\?\s*$|<image>|\b(?i:caption|describe)\b|\A\W*(?:You are|A chat between)\b")
# After the user's turn, the same words hand it over in the middle of a line too.
_USER_STARTS = re.compile(
    r"\s*(?:(?i:user|human|system|question)[ \t]*(?::|\r?\n)|(?:user|system) )"
)
_ANSWER_STARTS = re.compile(r"(?i:assistant|answer):|(?<=[.?!:] )assistant ")
# A prompt that is not known can be told by its request for a caption, if a reply follows.
REQUESTS = ("Write", "Generate", "Describe", "Provide", "Create", "Compose")
_PICTURE = r"(?:image|photo|picture)"
INSTRUCTION = re.compile(
    rf"""(?<![“"‘'«(])(?<![\w,] )(?:Please (?i:{"|".join(REQUESTS)})|{"|".join(REQUESTS)}) """
    rf"(?:[^.:?\n]{{0,50}}\bcaption\b[^.:?\n]{{0,20}}\b(?:this|the) (?:news )?{_PICTURE}"
    rf"|[^.:?\n]{{0,50}}\b{_PICTURE} caption|this {_PICTURE})\b[^.:?\n]{{0,100}}[.:?\n]\s*(?=\S)"
    r"|\nCaption:"
)
# Only a line that speaks of the caption, or offers more, goes. Another may be part of the caption.
_AFTERWORD = re.compile(
    r"\n[*_(# ]*(?:Let me know if|Would you like (?:me|a)|I hope this help|Th(?:is|e) caption\b"
    r"|(?:Explanation|Reasoning|Rationale|Word count)[*_]*:|Note[*_]*:[*_ ]*(?:I|This caption)\b)"
)

_CAPTION = r"(?:captions?|descriptions?)\b"
_ASSENT = r"(?:sure(?: thing)?|certainly|of course|okay|ok|absolutely)".replace(" ", r"\ ")
PREAMBLE = re.compile(
    rf"""[\s*_\#]*(?:
      (?:(?:{_ASSENT}[,.]|[\w ,]{{1,30}}!)\s+)?
      (?:here(?:['’]s|\ is|\ are)|below\ is|based\ on\ the\ (?:image|photo|article|news|provided)
        |(?:a|an|one|the|my)\ (?:possible|suitable|good|fitting|appropriate|suggested))
      \b[^:\n]{{0,100}}?{_CAPTION}(?:[^:\n]{{0,100}}:|[^:\n]{{0,100}}\n)
    | {_ASSENT}[!,.]\s+here(?:['’]s|\ is|\ you\ go)[^:\n]{{0,100}}:
    | (?:{_ASSENT}[!,.]\s+)?I(?:['’]d|\ would)\ be\ (?:happy|glad)\ to\ help
      (?:\ with\ th(?:at|is))?!
    | (?:(?:the|a|news|image|photo|suggested|generated|predicted|final|possible)\ ){{0,3}}
      (?:caption(?:\ (?:for|of)\ (?:this|the|your)(?:\ \w+){{1,2}}?)?(?:\ is|\ [cw]ould\ be)?
        |answer|output|response)[*_]*(?::|[ \t]*\n)
    | (?:sure(?:\ thing)?|certainly|of\ course|absolutely)!\s | here\ (?:you\ go|it\ is)[:!]
    )(?:[*_]+(?=\s))?""",
    re.IGNORECASE | re.VERBOSE,
)
# A pair of tags, a code fence, LaTeX's box, or Markdown's quotation.
_ENVELOPE = re.compile(
    r"<(\w+)>(?P<tags>(?:(?!</\1>).)*)</\1>|```\w*\r?\n(?P<fence>.*)```|> (?P<quote>.*)"
    r"|\$*\\boxed\{(?:\\text\{(?P<text>.*)\}|(?P<box>.*))\}\$*",
    re.DOTALL,
)
_WRAPPERS = {'"': '"', "“": "”", "'": "'", "‘": "’", "«": "»"}
_WRAPPERS |= {mark: mark for mark in ("***", "**", "*", "__", "_", "```", "`")}
_APOSTROPHE = re.compile(r"(?<=\w)['’](?=\w)")
_SHORTEST_PROMPT = 10


def clean_caption(text: str, prompt: str | None = None) -> str:
    """The caption alone. One that needs no cleaning is returned as it is."""
    caption = _reply(_after_prompt(as_valid_unicode(text), prompt))
    caption = _without_tokens(_after_last(INSTRUCTION, _without_thoughts(caption)))
    for _ in range(10):  # They nest: **Caption:** "…"
        preamble = PREAMBLE.match(caption)
        start = len(caption) - len(caption[preamble.end() :].lstrip()) if preamble else 0
        if afterword := _AFTERWORD.search(caption, start):
            caption = caption[: afterword.start()].strip()
        inner = unwrapped(caption_in(caption).strip())
        if preamble and (inner == caption or preamble[0].endswith(("*", "_"))):
            inner = caption[preamble.end() :].strip()
        if inner == caption:
            break
        caption = inner
    if len(caption) > MAX_CAPTION_CHARACTERS:
        cut = caption[:MAX_CAPTION_CHARACTERS]
        caption = cut.rpartition(" ")[0] or cut
    unchanged = caption == text.strip() and len(text) <= MAX_CAPTION_CHARACTERS
    return text if unchanged else caption


def clean_records(records: Sequence[Record]) -> int:
    """Clean the predictions in place, and count those that changed."""
    captions = [clean_caption(record.prediction or "", record.prompt) for record in records]
    references = [text for record in records for text in record.references]
    if opening := shared_opening(captions, references):
        captions = [clean_caption(text.removeprefix(opening).lstrip()) for text in captions]
    changed = 0
    for record, caption in zip(records, captions, strict=True):
        if record.prediction and caption != record.prediction:
            record.prediction = caption
            changed += 1
    return changed


def clean_references(records: Sequence[Record]) -> int:
    """Take only tokens and think blocks out of references, in place, and count those changed."""
    changed = 0
    for record in records:
        if not any(map(has_token_or_thought, record.references)):
            continue
        texts = tuple(_without_tokens(_without_thoughts(text)) for text in record.references)
        changed += sum(map(has_token_or_thought, record.references))
        record.references = tuple(filter(None, texts))
        if not record.references:
            raise empty_reference(record.place)
    return changed


def has_token_or_thought(text: str) -> bool:
    return any(pattern.search(text) for pattern in (SPECIAL_TOKEN, THINK_OPENS, THINK_CLOSES))


def _without_thoughts(text: str) -> str:
    """A thought that never ends has left no caption."""
    return THINK_OPENS.split(_after_last(THINK_CLOSES, text), maxsplit=1)[0]


def _without_tokens(text: str) -> str:
    return " ".join(filter(None, map(str.strip, SPECIAL_TOKEN.split(text))))


def shared_opening(texts: Sequence[str], references: Sequence[str]) -> str:
    """A prompt or preamble in any wording: what all the texts say before a colon or a question."""
    distinct = set(texts) - {""}
    if len(distinct) < 5:
        return ""
    first, last = min(distinct), max(distinct)
    ends = (found.end() for found in re.finditer(r"[:?\n](?!\d)", first))
    opening = first[: max((end for end in ends if last.startswith(first[:end])), default=0)]
    if len(opening.split()) < 3 or any(text.startswith(opening) for text in references):
        return ""  # The newspaper's own style: "From left to right:"
    return opening


def echoes_a_turn(text: str) -> bool:
    """Both turns of a chat. The first alone could be a caption: "Human rights: a march"."""
    return bool(
        _USER_STARTS.match(SPECIAL_TOKEN.sub("", text[:200])) and _ANSWER_STARTS.search(text)
    )


def echoed_length(text: str, prompt: str | None) -> int:
    """Where the prompt ends, if the text repeats it. Decoding drops its tokens and moves spaces."""
    if not prompt or len(text) < len(prompt) / 10:
        return 0
    words = SPECIAL_TOKEN.sub(" ", prompt).split()
    wanted = "".join(words)
    if len(wanted) < _SHORTEST_PROMPT or words[-1] not in text:
        return 0
    blanked = SPECIAL_TOKEN.sub(lambda token: " " * len(token[0]), text)
    start = "".join(blanked.split()).find(wanted)
    if start < 0:
        return 0
    positions = [index for index, character in enumerate(blanked) if not character.isspace()]
    return positions[start + len(wanted) - 1] + 1


def _reply(text: str) -> str:
    """After an echoed prompt, the model's last turn. Otherwise its first: the rest has run on."""
    if _opens_with_prompt(text):
        _, *replies = REPLY_STARTS.split(text)
        text = next(filter(_has_words, reversed(replies)), "") if replies else text
        if echoes_a_turn(text):
            text = _after_last(_ANSWER_STARTS, text)
    return _first_turn(text)


def _opens_with_prompt(text: str) -> bool:
    turn = _USER_TURN.search(text)
    first = _after_last(THINK_CLOSES, _first_turn(text))
    return bool(
        (turn and not _has_words(text[: turn.start()]))
        or _USER_STARTS.match(SPECIAL_TOKEN.sub("", text).lstrip())
        or (_ASKS.search(first) and not PREAMBLE.match(first))
    )


def _first_turn(text: str) -> str:
    return next(filter(_has_words, _TURN_ENDS.split(text)), "")


def _has_words(text: str) -> bool:
    return bool(SPECIAL_TOKEN.sub("", text).strip())


def _after_prompt(text: str, prompt: str | None) -> str:
    end = echoed_length(text, prompt)
    if not end:
        return text
    turn = re.match(
        r"(?i)\s*(?:(?:assistant|answer|model)(?::|\r?\n)|(?-i:assistant) )", text[end:]
    )
    return text[end + (turn.end() if turn else 0) :]


def _after_last(pattern: re.Pattern[str], text: str) -> str:
    return pattern.split(text)[-1]


def unwrapped(text: str) -> str:
    """Marks around the whole text go. In “A” meets “B” they belong to the caption."""
    if envelope := _ENVELOPE.fullmatch(text):
        return "".join(envelope.groupdict("").values()).strip()
    for opening, closing in _WRAPPERS.items():
        if text.startswith(opening) and text.endswith(closing) and len(text) > 2 * len(opening):
            inner = text[len(opening) : -len(closing)]
            before, *after = re.split(
                f"{re.escape(opening)}|{re.escape(closing)}", _APOSTROPHE.sub("", inner)
            )
            # Marks inside must be pairs of their own, so the first of them opens a word.
            opens = after and not before[-1:].strip(" \n([") and after[0][:1].strip()
            if not after or (opens and len(after) % 2 == 0):
                return inner.strip()
    return text
