"""An output replaces only an earlier output of its own kind."""

import json
import stat
from pathlib import Path

import click
import pytest

from newscap_bench.cli.saving import Output, overwrite_option
from newscap_bench.errors import InputError
from newscap_bench.system.outputs import Kind, beginning, check_output
from newscap_bench.system.storage import write_text

NOTE = Kind("a note", lambda path: json.loads(beginning(path))["note"])
NOTES = Kind("a folder of notes", lambda path: NOTE.recognises(path / "a.note"), files=("*.note",))
A_NOTE = '{"note": true}'

pytestmark = pytest.mark.usefixtures("empty_home")


def assert_never(path, role, kind=NOTE, inputs=()):
    with pytest.raises(InputError, match=f"{role}.*never written over"):
        check_output(path, kind, inputs=inputs, overwrite=True)


def test_what_loses_nothing_is_accepted(write, tmp_path):
    for path in (tmp_path / "new", write("empty", ""), write("own", A_NOTE), Path("/dev/null")):
        check_output(path, NOTE)


@pytest.mark.parametrize("content", ["text", b"\xff\0", "[]", "{}", "[" * 10_000])
def test_anything_else_needs_overwrite(content, write):
    path = write("other", content)
    with pytest.raises(InputError, match=r"is not a note.*--overwrite"):
        check_output(path, NOTE)
    check_output(path, NOTE, overwrite=True)


def test_a_folder_is_judged_by_the_files_that_would_be_replaced(write, tmp_path):
    write("notes/unrelated.txt", "text")
    check_output(tmp_path / "notes", NOTES)
    note = write("notes/a.note", "written by hand")
    with pytest.raises(InputError, match=r"a\.note would be written over.*--overwrite"):
        check_output(tmp_path / "notes", NOTES)
    note.write_text(A_NOTE)
    check_output(tmp_path / "notes", NOTES)
    assert_never(tmp_path / "notes", "an input", NOTES, inputs=[note])


def test_an_input_is_known_under_any_name(write, tmp_path):
    source = write("model/source", A_NOTE)
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    for name in ("model/source", "model/../soft", "hard"):
        assert_never(tmp_path / name, "an input", inputs=[source])
    assert_never(write("model/weights", "1 2 3"), "this command reads", inputs=[source.parent])


def test_the_files_of_a_run_are_reserved_but_not_its_folder(write, tmp_path):
    write("run/run.json", '{"format_version": 1}')
    (tmp_path / "link").symlink_to(write("run/last.safetensors", "weights"))
    captions = "run/predictions/test-0123456789abcdef.jsonl"
    for name in ("link", "run/run.json", "run/best.safetensors", "run/bart/config.json", captions):
        assert_never(tmp_path / name, "training run")
    check_output(write("run/test.jsonl", A_NOTE), NOTE)


def test_the_store_and_its_sources_are_safe(cli, write, empty_home):
    source = write("d.jsonl", [{"id": "a", "reference": "A", "article": "B", "image": "a.jpg"}])
    photo = write("a.jpg", "a photo")
    cli("data", "import", "jsonl", source, "--name", "d", "--split", "test")
    assert_never(empty_home / "datasets/d/manifest.json", "the store")
    assert_never(empty_home / "datasets/new", "the store", NOTES)
    assert_never(source, "source of the dataset d")
    assert_never(photo, "source of the dataset d")
    check_output(write("beside.txt", "text"), NOTE, overwrite=True)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_a_rewritten_file_keeps_its_permissions(mode, write):
    path = write("private", "old")
    path.chmod(mode)
    write_text(path, "new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_a_command_takes_all_its_other_arguments_for_inputs(write):
    @click.command()
    @click.argument("sources", nargs=-1)
    @click.option("-a", type=Output(NOTE))
    @click.option("-b", type=Output(f"{__name__}:NOTE"))
    @overwrite_option
    def command(sources, a, b):
        write_text(a, A_NOTE)

    def run(*arguments):
        command.main(list(map(str, arguments)), standalone_mode=False)

    path = write("file", "text")
    for source in (path, f"local:{path}", f"name={path}"):
        with pytest.raises(InputError, match="an input"):
            run(source, "-a", path, "--overwrite")
    run("-a", path, "--overwrite")
    run("-a", path)
    with pytest.raises(InputError, match="two outputs"):
        run("-a", path, "-b", path)
