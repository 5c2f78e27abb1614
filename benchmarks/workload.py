"""Predictions files to time: invented ones, and variations on a given one."""

import json
import random
import re
from itertools import accumulate
from string import ascii_lowercase

from newscap_bench import evaluate
from newscap_bench.records.record import MAX_CAPTION_CHARACTERS

SIZE = 23_000

_SYLLABLES = "an bel cor da el fen gar hol is jo ka lin mar no or pe ri son ta ul ven wes"
_SUBJECTS = "a protester,two officers,the mayor,workers,a child,the coach,residents,a large crowd"
_VERBS = "speaks to,waited for,is greeting,looks at,walked past,met with,celebrates with,joins"
_PLACES = "Paris,New York,Lagos,Tokyo,São Paulo,Chicago,the United States,Berlin,Mumbai"
_EVENTS = "a news conference,the opening of a show,a rally,the final game,heavy rain,a meeting"
_DATES = "on Monday,last week,in 2015,on Friday night,in March,this year"


def generate(size=SIZE, seed=0):
    """Synthetic captions. A prediction keeps about half of its reference's parts."""
    rng = random.Random(seed)
    words = ["".join(rng.choices(_SYLLABLES.split(), k=3)).title() for _ in range(2 * size)]
    weights = list(accumulate(rank**-0.7 for rank in range(1, len(words) + 1)))

    def pick(choices):
        return rng.choice(choices.split(","))

    def party():
        name = " ".join(rng.choices(words, cum_weights=weights, k=2))
        return name if rng.random() < 0.6 else pick(_SUBJECTS)

    def parts():
        event, place = f"during {pick(_EVENTS)}", f"in {pick(_PLACES)}"
        return [party(), pick(_VERBS), party(), event, place, pick(_DATES)]

    rows = []
    for _ in range(size):
        reference = parts()
        prediction = [rng.choice(pair) for pair in zip(reference, parts(), strict=True)]
        caption = " ".join(prediction[: rng.randint(4, 6)]) + "."
        rows.append(_row(caption, [" ".join(reference) + "."], rng.random() < 0.5))
    return rows


def read(predictions, references=None):
    """Any format that `eval` reads, as rows that the baseline reads too."""
    samples = evaluate(predictions, references, metrics="bleu").per_sample()
    return [_row(s["caption"] or "", s["references"], s["has_face"]) for s in samples]


def write(rows, path):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def another_system(rows):
    """The same references, and each prediction with its first word moved to the end."""
    return [row | {"caption": " ".join(reversed(row["caption"].split(" ", 1)))} for row in rows]


def one_run(rows, seed):
    """As another training run would differ: each prediction loses a word, drawn by the seed."""
    rng = random.Random(seed)

    def shortened(caption):
        words = caption.split(" ")
        del words[rng.randrange(len(words))]
        return " ".join(words)

    return [row | {"caption": shortened(row["caption"])} for row in rows]


def in_groups(rows, count):
    return [row | {"topic": f"topic {number % count}"} for number, row in enumerate(rows)]


def tenfold(rows):
    """Each copy has capitalised words of its own, so that the vocabulary grows as well."""

    def renamed(text, letter):
        return re.sub(r"(?<= )[A-Z][a-z]+", rf"\g<0>{letter}", text)[:MAX_CAPTION_CHARACTERS]

    return [
        _row(renamed(r["caption"], tag), [renamed(t, tag) for t in r["references"]], r["has_face"])
        for tag in ["", *ascii_lowercase[:9]]
        for r in rows
    ]


def articles(rows):
    """Texts of an article's length: ten paragraphs of four references each."""
    texts = [row["references"][0] for row in rows]
    paragraphs = [" ".join(texts[start : start + 4]) for start in range(0, len(texts), 4)]
    return ["\n\n".join(paragraphs[start : start + 10]) for start in range(0, len(paragraphs), 10)]


def worst_cases():
    """By name, a sample that is as hard as can be for METEOR or for the tokeniser."""
    limit = MAX_CAPTION_CHARACTERS
    pairs = {
        "one word 200 times": ("the " * 200, "the " * 199),
        "one letter up to the limit": ("a " * (limit // 2), "a " * (limit // 2 - 1)),
        "synonyms up to the limit": ("is " * (limit // 3), "be " * (limit // 3)),
        # METEOR makes a token of each.
        "underscores up to the limit": ("_" * limit, "_" * (limit - 1)),
        "nested brackets up to the limit": ("(" * (limit // 2) + ")" * (limit // 2), "…" * limit),
        "nearly a web address up to the limit": (":@a." * (limit // 4), "a:" * (limit // 2)),
    }
    ordinary = _row("A cat.", ["A dog."], None)
    return {name: [_row(p, [r], None), ordinary] for name, (p, r) in pairs.items()}


def _row(caption, references, has_face):
    return {"caption": caption, "references": references, "has_face": has_face}
