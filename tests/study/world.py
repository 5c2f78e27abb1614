"""Small studies, and scripted raters who know only what their page shows."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

NAMES = ("kestrel", "osprey", "merlin", "harrier", "buzzard")
WEATHERS = ("sunshine", "rain", "snow", "fog", "hail")
"""Each system's captions end in one of these, by which a script can tell them apart."""

CRITERIA = """
[informativeness]
question = "Does it tell you more than the photo does?"
scale = [1, 7]
anchors = { 1 = "Nothing more", 4 = "A little", 7 = "The whole story" }

[false_facts]
title = "False <b>facts</b>"
question = "How many of its facts are false?"
scale = [0, 2]
better = "lower"
anchors = { 0 = "None", 1 = "One", 2 = "Several" }
"""


def caption(system, sample):
    return f"The mayor opens bridge {sample}{' again' * (sample % 3)} in {WEATHERS[system]}."


def author(text):
    return WEATHERS.index(text.split()[-1].rstrip("."))


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_systems(folder, systems=2, pool=12, caption=caption, **fields):
    folder.mkdir(exist_ok=True)
    Image.new("RGB", (60, 40), "teal").save(folder / "photo.png")
    return [
        write_lines(
            folder / f"{NAMES[system]}.jsonl",
            [
                {
                    "id": f"image-{n}",
                    "caption": caption(system, n),
                    "reference": f"The mayor opens bridge {n} in sunshine on Monday.",
                    "article": f"Bridge {n} is open.",
                    "image": str(folder / "photo.png"),
                    **fields,
                }
                for n in range(pool)
            ],
        )
        for system in range(systems)
    ]


def make_study(folder, cli, *options, files=None, name="study", **expected):
    files = files or write_systems(folder)
    defaults = ("--samples", 6, "--metrics", "rouge_l,cider", "-o", folder / name)
    done = cli("study", "create", *files, *defaults, *options, **expected)
    return CreatedStudy(folder / name, cli, done.stderr)


@dataclass
class CreatedStudy:
    folder: Path
    cli: object
    messages: str

    @property
    def key(self):
        return json.loads((self.folder / "key.json").read_bytes())

    def page(self, rater=1):
        return self.folder / f"rater-{rater}.html"

    def data(self, rater=1):
        source = self.page(rater).read_text(encoding="utf-8")
        return json.loads(re.search('id="data">(.*?)</script>', source)[1])

    def orders(self, rater=1):
        return [[*map(author, screen["captions"])] for screen in self.data(rater)["screens"]]

    def rate(self, rater, script):
        """Write the file that the page would. `script(number, captions)` answers one screen."""
        data = self.data(rater)
        answers = [script(n, screen["captions"]) for n, screen in enumerate(data["screens"])]
        path = self.folder.with_name(f"{self.folder.name}-ratings-{rater}.json")
        path.write_text(json.dumps({**data["header"], "answers": answers}))
        return path

    def report(self, *files):
        return json.loads(
            self.cli("study", "report", self.folder, *files, "--format", "json").stdout
        )
