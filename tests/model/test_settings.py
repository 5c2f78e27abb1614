import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest

from newscap_bench.errors import InputError
from reference_model.config.identity import run_id
from reference_model.config.settings import DECODING, EXECUTION, RECIPES, Settings, parse_overrides


def other_value(name, value):
    choices = {"visual": "off", "names": "off", "faces": "caption-gated", "colam": "encoder"}
    choices |= {"precision": "bf16", "dropout": 0.5, "computation": "authors"}
    if name in choices:
        return choices[name]
    if isinstance(value, bool):
        return not value
    return {str: "other", float: (value or 0) and 0.5}.get(type(value), 7)


@pytest.mark.parametrize(("name", "value"), Settings().to_dict().items())
def test_a_setting_changes_a_runs_identity_unless_it_is_about_decoding_or_speed(name, value):
    changed = Settings().replace(**{name: other_value(name, value)})
    assert changed != Settings()
    same = run_id(changed, "data") == run_id(Settings(), "data")
    assert same == (name in DECODING + EXECUTION)


def test_the_settings_of_a_part_that_is_off_do_not_count():
    plain = Settings(names="off", colam="off")
    assert run_id(plain.replace(faces="caption-gated", colam_weight=9), "a") == run_id(plain, "a")
    assert run_id(plain, "a") != run_id(plain, "b")


def test_a_setting_that_is_added_later_counts_only_where_it_differs_from_its_default():
    @dataclass(frozen=True, kw_only=True)
    class Later(Settings):
        label_smoothing: float = 0.0

    assert run_id(Later(), "a") == run_id(Settings(), "a")
    assert run_id(Later(label_smoothing=0.1), "a") != run_id(Settings(), "a")


def test_a_whole_number_and_its_float_are_one_setting():
    assert run_id(Settings(colam_weight=2), "a") == run_id(Settings(colam_weight=2.0), "a")


def test_a_backbone_folder_counts_by_its_contents(debug, tmp_path):
    moved = debug.replace(bart=str(shutil.copytree(debug.bart, tmp_path / "bart")))
    assert run_id(moved, "data") == run_id(debug, "data")
    (tmp_path / "bart" / "config.json").write_text("{}")
    assert run_id(moved, "data") != run_id(debug, "data")


def test_every_default_can_be_written_on_the_command_line():
    values = Settings().to_dict()
    assert parse_overrides(f"{name}={value}" for name, value in values.items()) == values
    released = parse_overrides(["learning-rate=3e-5", "colam_weight = .5", "clip_norm=off"])
    assert released == RECIPES["released"]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("epochs", "NAME=VALUE"),
        ("epoch=3", "Did you mean epochs"),
        ("epochs=2.5", "a whole number of at least 1"),
        ("batch_size=0", "at least 1"),
        ("dropout=1", "a number from 0 to 0.99, or none"),
        ("warmup=nan", "a number from 0 to 1"),
        ("bart=", "a name or a folder"),
        ("learning_rate=nan", "a number"),
        ("learning_rate=inf", "a number"),
        ("retrieval=maybe", "true or false"),
        ("colam=on", "one of decoder, encoder, off"),
        ("visual=prefix", "names=off"),
        ("accumulation=33", "cannot be split"),
    ],
)
def test_a_bad_setting_is_refused(assignment, message):
    with pytest.raises(InputError, match=message):
        Settings(**parse_overrides([assignment]))


def test_runs_can_be_planned_without_torch():
    code = "import sys, reference_model.training.runs; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
