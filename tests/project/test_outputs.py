"""Every option that names an output follows the one rule of system/outputs.py."""

import json
import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

from newscap_bench.cli import main
from newscap_bench.cli.saving import Output

# For each output: the other arguments of a command that would work, and for a folder, a file that
# the command writes in it.
OUTPUTS = {
    "eval --per-sample": ("a.jsonl --metrics bleu", None),
    "eval --html": ("a.jsonl --metrics bleu", None),
    "compare --per-sample": ("a.jsonl b.jsonl --metrics bleu", None),
    "compare --html": ("a.jsonl b.jsonl --metrics bleu", None),
    "table --bib": ("a.jsonl --published goodnews", None),
    "examples --output": ("a.jsonl b.jsonl --id s0", None),
    "data export --output": ("tiny", None),
    "predict --output": ("lead-sentence --dataset tiny", None),
    "train --output": ("model1 --dataset tiny --bart ./no-download --dry-run", "metrics.jsonl"),
    "study create --output": ("a.jsonl b.jsonl --dataset tiny", "key.json"),
    "study report --per-rating": ("ratings.csv", None),
    "leaderboard build --site": ("", "index.html"),
    "leaderboard pin --export": ("tiny", "tiny.jsonl.gz"),
}
# The other options that name a path. They are only read, but for --root, whose files are checked
# as they are written: see tests/leaderboard.
INPUTS = """
    --article --criteria --face-vectors --ids --image --images --ner-python --predictions --prompt
    --published-rows --references --refs --root --split-file --test-ids --train-ids --vacnic
    --val-ids
""".split()  # noqa: SIM905


def commands(command=main, words=()):
    if not isinstance(command, click.Group):
        yield " ".join(words), command
        return
    for name in command.list_commands(None):
        yield from commands(command.get_command(None, name), (*words, name))


COMMANDS = dict(commands())


def may_name_a_path(option):
    return not option.is_flag and (
        isinstance(option.type, click.Path | click.File)
        or re.search("FILE|FOLDER|PATH|DIR", option.metavar or "")
        or re.match("(Also )?([Ww]rite|[Ss]ave)", option.help or "")
        or "-o" in option.opts
    )


def test_every_option_that_names_a_path_is_a_known_input_or_a_tested_output():
    outputs = {
        f"{name} {max(option.opts, key=len)}": option.type
        for name, command in COMMANDS.items()
        for option in command.params
        if isinstance(option, click.Option) and may_name_a_path(option)
        if isinstance(option.type, Output) or not set(option.opts) & set(INPUTS)
    }
    assert [name for name, kind in outputs.items() if not isinstance(kind, Output)] == []
    assert outputs.keys() == OUTPUTS.keys()


def write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, cli):
    """A folder with inputs, a dataset and its source, a board, and a run."""
    folder = tmp_path_factory.mktemp("outputs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("NEWSCAP_HOME", "home")
        rows = [{"id": f"s{n}", "reference": f"A cat sees {n} dogs."} for n in range(4)]
        for name in "ab":
            write_lines(f"{name}.jsonl", [{**row, "caption": f"A cat, {name}."} for row in rows])
        samples = [{**row, "article": "Cats.", "split": "test"} for row in rows]
        samples += [{**samples[0], "id": name, "split": name} for name in ("train", "val")]
        write_lines("tiny.jsonl", samples)
        cli("data", "import", "jsonl", "tiny.jsonl")
        cli("leaderboard", "init", "tiny", "--dataset", "tiny")
        Path("ratings.csv").write_text("rater,id,system,correctness,fluency\nr,s0,a,1,2\n")
        Path("run").mkdir()
        Path("run/run.json").write_text('{"format_version": 1}')
        Path("run/last.safetensors").write_text("weights")
    return folder


@pytest.fixture(autouse=True)
def in_prepared_folder(prepared, monkeypatch):
    monkeypatch.chdir(prepared)
    monkeypatch.setenv("NEWSCAP_HOME", "home")
    monkeypatch.delenv("NEWSCAP_REFERENCES", raising=False)
    yield
    shutil.rmtree("written-here", ignore_errors=True)


@pytest.fixture
def refusal(prepared, cli):
    """Run a command that must be refused without changing a file, and give its message."""

    def contents():
        return {path: path.read_bytes() for path in prepared.rglob("*") if path.is_file()}

    def run(arguments):
        before = contents()
        message = cli(*arguments, exit_code=2).stderr
        assert contents() == before
        return message

    return run


def writing_to(output, path, overwrite=False):
    name, option = output.rsplit(" ", 1)
    flag = ["--overwrite"] if overwrite and offers_overwrite(output) else []
    return [*name.split(), *shlex.split(OUTPUTS[output][0]), option, path, *flag]


def offers_overwrite(output):
    command = COMMANDS[output.rsplit(" ", 1)[0]]
    return any(option.name == "overwrite" for option in command.params)


REPLACEABLE = [output for output in OUTPUTS if offers_overwrite(output)]


def target_for(output):
    """What to give the option, and the file that it would then write."""
    inside = OUTPUTS[output][1]
    file = Path(
        "written-here", inside or ("file.html" if output == "examples --output" else "file.jsonl")
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    return "written-here" if inside else file, file


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_file_of_another_kind_is_refused(output, refusal):
    given, file = target_for(output)
    write_lines(file, [{"id": f"s{n}", "caption": "Paid for.", "model": "m"} for n in range(4)])
    message = refusal(writing_to(output, given))
    assert str(given) in message
    assert ("--overwrite" in message) == offers_overwrite(output)


@pytest.mark.parametrize("output", OUTPUTS)
def test_the_store_a_run_and_a_source_are_safe_even_from_overwrite(output, refusal):
    files = ("home/datasets/tiny/manifest.json", "run/last.safetensors", "tiny.jsonl")
    folders = ("home/datasets/tiny", "run/bart")
    for path in folders if OUTPUTS[output][1] else files:
        assert "never written over" in refusal(writing_to(output, path, overwrite=True))


@pytest.mark.parametrize("output", REPLACEABLE)
def test_an_input_is_safe_even_from_overwrite(output, refusal, prepared):
    """A link stands in the output's place, so that this reaches into folders too."""
    arguments = shlex.split(OUTPUTS[output][0])
    source = next((name for name in arguments if Path(name).is_file()), "tiny.jsonl")
    given, file = target_for(output)
    file.hardlink_to(prepared / source)
    assert "never written over" in refusal(writing_to(output, given, overwrite=True))


@pytest.mark.parametrize("output", REPLACEABLE)
def test_an_output_replaces_its_own_kind_and_keeps_its_permissions(output, cli):
    given, file = target_for(output)
    file.write_text("Something else.")
    file.chmod(0o600)
    mode = file.stat().st_mode
    for overwrite in (True, False):
        cli(*writing_to(output, given, overwrite))
        assert file.read_bytes() != b"Something else."
        assert file.stat().st_mode == mode


@pytest.mark.parametrize("flag", ["--html", "--per-sample"])
def test_a_flag_that_is_taken_for_a_switch_costs_no_predictions(flag, refusal):
    assert "--overwrite" in refusal(["compare", flag, "a.jsonl", "b.jsonl", "tiny.jsonl"])


def test_a_prompt_is_an_input(refusal):
    _, prompt = target_for("predict --output")
    prompt.write_text("Write a caption. {article}")
    command = ["predict", "lead-sentence", "--dataset", "tiny", "--prompt", prompt, "-o", prompt]
    assert "is an input" in refusal([*command, "--overwrite"])
