import json

import pytest

from newscap_bench.report.html import html_report
from newscap_bench.scoring.scorer import Scorer
from tests.browser import browser, open_page  # noqa: F401


@pytest.fixture
def open_report(open_page, tmp_path):  # noqa: F811
    def open_(results, extra_tables=(), **options):
        path = tmp_path / "report.html"
        path.write_text(html_report(results, extra_tables), encoding="utf-8")
        return open_page(path, **options)

    return open_


@pytest.fixture
def saved(tmp_path):
    """saved("a", cider=1.0) writes a result as eval would."""

    def save(file, refs="aaaa", protocol="vacnic", cider=50.0, **fields):
        signature = f"protocol:{protocol}-1|text:tidy|ner:none|refs:{refs}|faces:none|n:9"
        result = {"format_version": 1, "signature": signature, "n": 9, "entities": {}}
        path = tmp_path / f"{file}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(result | {"scores": {"cider": cider}} | fields))
        return path

    return save


@pytest.fixture
def no_scoring(monkeypatch):
    monkeypatch.setattr(Scorer, "score", lambda *_, **__: pytest.fail("it began to score"))
