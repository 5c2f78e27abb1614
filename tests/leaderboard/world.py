"""A small private dataset, and a clone that has a board for it."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from newscap_bench.leaderboard.results import read_result

ROOT = Path(__file__).parents[2]

SECRET = "zeppelin"
"""A word of every reference, and of no prediction."""
PEOPLE = ("Angela Merkel", "Serena Williams", "Barack Obama", "Roger Federer")
PLACES = ("Berlin", "Paris", "Chicago")
SCENES = [(person, place) for person in PEOPLE for place in PLACES]
REFERENCES = [
    {
        "id": f"a{number // 2}_{number % 2}",
        "reference": f"{person} boards a {SECRET} in {place} on Monday.",
        "has_face": number % 3 > 0,
        "article_id": f"a{number // 2}",
    }
    for number, (person, place) in enumerate(SCENES)
]


def predictions(template):
    return [
        {"id": row["id"], "caption": template.format(person=person, place=place)}
        for row, (person, place) in zip(REFERENCES, SCENES, strict=True)
    ]


GOOD = predictions("{person} boards a train in {place} on Monday.")
POOR = predictions("A crowd waits in {place}.")


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8")


def forge(path, **changes):
    """Change a result and give it a checksum that fits."""
    read_result(path).model_copy(update=changes).save(path)


def contents(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@dataclass
class Clone:
    folder: Path
    cli: object

    @property
    def root(self):
        return self.folder / "clone" / "leaderboards"

    @property
    def board(self):
        return self.root / "goodnews"

    @property
    def private(self):
        return self.folder / "private"

    @property
    def readme(self):
        return (self.root / "README.md").read_text(encoding="utf-8")

    def run(self, *arguments, private=False, **expected):
        references = ("--references", self.private) if private else ()
        return self.cli("leaderboard", *arguments, "--root", self.root, *references, **expected)

    def submit(self, rows, name, *options, board="goodnews", **expected):
        path = write_lines(self.folder / "preds.jsonl", rows)
        usual = {"--board": board, "--name": name}
        named = [word for pair in usual.items() if pair[0] not in options for word in pair]
        return self.run("submit", path, *named, *options, **expected)

    def git(self, *arguments, stdin=None):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
        command = ["git", "-C", self.root.parent, *identity, *arguments]
        return subprocess.check_output(command, input=stdin, text=True).strip()

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--message", "Change")
