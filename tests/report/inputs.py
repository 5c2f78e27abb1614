"""Small inputs whose entities are written into the captions, as in "[Ann|PERSON] waves"."""

import re

from newscap_bench import compare, evaluate

_ENTITY = re.compile(r"\[([^\[\]|]+)\|([^\[\]|]+)\]")
_OPTIONS = {"ner": "stored", "metrics": "rouge_l,entities", "resamples": 200}


def record(id, caption, *references, **fields):
    def mentions(*texts):
        return [{"text": t, "label": kind} for text in texts for t, kind in _ENTITY.findall(text)]

    return {
        "id": id,
        "caption": _ENTITY.sub(r"\1", caption),
        "references": [_ENTITY.sub(r"\1", reference) for reference in references],
        "generated_entities": mentions(caption),
        "caption_entities": mentions(*references),
        **fields,
    }


def mistaken(id, **fields):
    """It has one error of every kind."""
    return record(
        id,
        "[Ann Lee|PERSON] and [Bob|PERSON] in [Rome|GPE]",
        "[Ms. Lee|PERSON] in [Oslo|GPE] on [Monday|DATE]",
        **{"article": "Ann Lee met Bob in Oslo."} | fields,
    )


def scored(records, **options):
    return [evaluate(records, ci=True, **_OPTIONS | options)]


def compared(systems, **options):
    return compare(systems, **_OPTIONS | options).systems


def two_systems(count=60):
    """Each copies some of the reference's words. A face is in every third image."""

    def sample(n, kept):
        words = ["Then", "[Ann|PERSON]" if n % 2 else "she", "left", "[Oslo|GPE]", "by", f"bus{n}"]
        caption = " ".join(["Look", *words[:kept]])
        return record(f"s{n}", caption, " ".join(words), has_face=n % 3 == 0)

    old = [sample(n, n % 5) for n in range(count)]
    return compared({"old": old, "new": [sample(n, n % 7) for n in range(count)]})


def system(skill, count=40):
    """Rows that get more words of their references right as `skill` rises, in two topics."""
    rows = []
    for n in range(count):
        words = f"Ferry{n} leaves pier{n % 7} in the fog at dawn{n % 3}".split()
        kept = 2 + skill + (n * (skill + 1)) % 3
        rows.append(
            {
                "id": f"s{n}",
                "caption": " ".join([*words[:kept], "today"]),
                "reference": " ".join(words),
                "topic": "sport" if n % 2 else "arts",
            }
        )
    return rows


def grid(cli, *arguments):
    """The heading and rows of `table` in Markdown, as lists of cells."""
    lines = cli("table", *arguments, "--format", "markdown").stdout.splitlines()
    rows = [line[2:-2].split(" | ") for line in lines if line.startswith("| ")]
    return [rows[0], *rows[2:]]


def figures(row):
    """A row of `grid` without its emphasis and marks."""
    return [cell.partition("<")[0].replace("*", "") for cell in row]


def on(corpus, split="test"):
    """A result's `dataset`."""
    return {"name": "copy", "split": split, "corpus": corpus}
