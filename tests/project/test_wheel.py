"""The built package works away from the checkout, and leaves itself untouched."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from newscap_bench import evaluate

ROOT = Path(__file__).parents[2]


def test_a_wheel_scores_from_a_folder_with_a_space(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    installed = tmp_path / "site packages"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(installed)
    before = sorted(installed.rglob("*"))

    predictions = ROOT / "examples" / "preds.jsonl"
    script = (
        "import sys, newscap_bench.cli as cli;"
        f"assert cli.__file__.startswith({str(installed)!r}); cli.main()"
    )
    options = ["--format", "json", "--html", "report.html"]
    printed = subprocess.check_output(
        [sys.executable, "-c", script, "eval", predictions, *options],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(installed), "PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert json.loads(printed)["scores"] == evaluate(predictions).scores
    assert sorted(installed.rglob("*")) == before
    assert (installed / "newscap_bench" / "published" / "vacnic.json").is_file()
