import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from newscap_bench import NewscapError, evaluate
from newscap_bench.entities import spacy_model
from newscap_bench.entities.recogniser import Recogniser
from newscap_bench.entities.spacy_model import DEFAULT_NAME, find_model
from newscap_bench.text.tidy import transliterate
from tests.scoring.captions import rows


def test_a_retrained_pipeline_gets_a_new_name_and_new_mentions(tmp_path, save_ruler):
    found = {}
    for city in ("Paris", "Oslo"):
        recogniser = Recogniser(save_ruler(tmp_path, city))
        found[recogniser.name] = recogniser.mentions(["Paris or Oslo"])[0]
    assert list(found.values()) == [(("Paris", "CITY"),), (("Oslo", "CITY"),)]


@pytest.mark.parametrize("name", ["ner/model", "vocab/key2row"])
def test_a_damaged_default_model_is_refused_until_it_is_repaired(tmp_path, monkeypatch, name):
    original = find_model(DEFAULT_NAME).folder
    folder = tmp_path / "models" / DEFAULT_NAME
    shutil.copytree(original, folder, copy_function=os.symlink)
    (folder / "vocab/vectors").unlink()  # Hashing its 400 MB would only slow the test down.
    monkeypatch.delitem(spacy_model._DEFAULT_FILES, "vocab/vectors")
    monkeypatch.setattr(spacy_model, "_installed_folder", lambda package: None)
    monkeypatch.setenv("NEWSCAP_CACHE", str(tmp_path))
    intact = (original / name).read_bytes()
    (folder / name).unlink()
    (folder / name).write_bytes(intact)
    Recogniser()

    before = (folder / name).stat()
    (folder / name).write_bytes(intact[:-1] + bytes([intact[-1] ^ 1]))
    os.utime(folder / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(NewscapError, match=f"{name} is missing or damaged.*newscap-bench setup"):
        Recogniser()
    (folder / name).write_bytes(intact)
    Recogniser()


def test_another_installed_pipeline_is_held_against_pips_record(tmp_path, monkeypatch, save_ruler):
    name = "en_core_web_test-1.0"
    (tmp_path / "en_core_web_test").mkdir()
    (tmp_path / "en_core_web_test/__init__.py").touch()
    save_ruler(tmp_path / "en_core_web_test" / name)
    patterns = f"en_core_web_test/{name}/entity_ruler/patterns.jsonl"
    recorded = base64.urlsafe_b64encode(hashlib.sha256((tmp_path / patterns).read_bytes()).digest())
    (tmp_path / f"{name}.dist-info").mkdir()
    (tmp_path / f"{name}.dist-info/RECORD").write_text(
        f"{patterns},sha256={recorded.decode().rstrip('=')},1\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert Recogniser("en_core_web_test").mentions(["Paris"]) == [(("Paris", "CITY"),)]
    (tmp_path / patterns).write_text("")
    with pytest.raises(NewscapError, match=r"patterns\.jsonl is missing or damaged.*install"):
        Recogniser("en_core_web_test")


def test_half_a_surrogate_pair_is_read_as_an_unknown_character():
    assert Recogniser().sentences(["Rain \ud83d in Paris."]) == [["Rain \ufffd in Paris."]]


def test_an_endless_text_is_refused():
    with pytest.raises(NewscapError, match="has 1,000,001 characters"):
        Recogniser().mentions(["a" * 1_000_001])


def test_no_other_model_stands_in_for_a_missing_one():
    with pytest.raises(NewscapError, match="'en_core_web_xl' is neither an installed"):
        evaluate(rows(), ner="en_core_web_xl")


def test_cuda_without_a_gpu_is_refused(empty_cache, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(NewscapError, match="finds no GPU"):
        evaluate(rows(), metrics="entities", device="cuda")


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """No model anywhere, a spaCy download that fails, and a PATH of the test's own."""
    monkeypatch.setenv("NEWSCAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(spacy_model, "_installed_folder", lambda package: None)
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}/bin")
    return tmp_path


def test_without_any_route_the_message_says_what_to_run(cli, offline, write):
    message = cli("eval", write("p.jsonl", rows()), "--metrics", "entities", exit_code=2).stderr
    assert f"-m spacy download {DEFAULT_NAME} --direct" in message
    assert "none of micromamba, mamba, conda is on PATH" in message
    assert not (offline / "cache" / "models" / DEFAULT_NAME).exists()


def test_conda_is_tried_after_spacy_and_only_once(offline):
    # A stand-in for the client, since the real download is 400 MB.
    client = offline / "conda"
    client.write_text(
        f'#!/bin/sh\necho "$@" >> {offline}/calls\nmodel="$4/site-packages/x/{DEFAULT_NAME}"\n'
        'mkdir -p "$model" && touch "$model/config.cfg"\n'
        """echo '{"lang":"en", "name":"core_web_lg", "version":"3.8.0"}' > "$model/meta.json"\n"""
    )
    client.chmod(0o755)
    assert find_model("en_core_web_lg").name == find_model(DEFAULT_NAME).name == DEFAULT_NAME
    (call,) = (offline / "calls").read_text().splitlines()
    assert call.endswith("--channel conda-forge --no-deps spacy-model-en_core_web_lg=3.8.0")


@pytest.mark.parametrize(("version", "used"), [("3.8.0", True), ("3.7.1", False)])
def test_an_installed_model_is_used_only_at_the_pinned_version(
    tmp_path, monkeypatch, version, used
):
    find_model(DEFAULT_NAME)
    folder = tmp_path / "en_core_web_lg" / f"en_core_web_lg-{version}"
    folder.mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    (folder / "config.cfg").touch()
    meta = {"lang": "en", "name": "core_web_lg", "version": version}
    (folder / "meta.json").write_text(json.dumps(meta))
    monkeypatch.syspath_prepend(tmp_path)
    model = find_model("en_core_web_lg")
    assert (model.name, model.folder == folder) == (DEFAULT_NAME, used)


def test_transliteration_is_unidecode_and_brings_no_line_break_back():
    from unidecode import unidecode

    from newscap_bench.text.tidy import without_line_breaks

    text = without_line_breaks("".join(chr(c) for c in range(0x20000) if not 0xD800 <= c < 0xE000))
    assert transliterate(text) == unidecode(text)
    assert len(transliterate(text).splitlines()) == 1


def test_every_metric_works_without_java(tmp_path):
    command = [sys.executable, "-m", "newscap_bench", "eval", "-", "--format", "json"]
    record = {"caption": "Rain in Paris.", "reference": "Snow in Paris."}
    finished = subprocess.run(
        command,
        input=json.dumps(record).encode(),
        env=os.environ | {"PATH": str(tmp_path)},
        capture_output=True,
        check=True,
    )
    result = json.loads(finished.stdout)
    assert result["scores"]["meteor"] > 0
    assert result["entities"]["GPE"]["recall"] == 100
