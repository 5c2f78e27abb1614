"""Each option is declared once, for Python and the command line."""

import inspect
from dataclasses import fields

import pytest

import newscap_bench
from newscap_bench import Scorer, compare, evaluate
from newscap_bench.cli.eval import command
from newscap_bench.scoring.options import Options
from tests.scoring.captions import rows


@pytest.mark.parametrize("call", [evaluate, compare, Scorer.__init__])
def test_every_flag_is_a_named_and_described_keyword(call):
    keywords, flags = inspect.signature(call).parameters, {p.name: p for p in command.params}
    assert all(keyword.kind is not keyword.VAR_KEYWORD for keyword in keywords.values())
    for option in fields(Options):
        assert keywords[option.name].default == option.default
        assert flags[option.name].help.split()[0] in call.__doc__.split(f"\n{option.name}: ")[1]


def test_a_misspelt_keyword_is_named():
    with pytest.raises(TypeError, match="protocl"):
        evaluate(rows(), protocl="tell")


def test_a_result_says_which_version_made_it():
    assert evaluate(rows(), metrics="bleu").to_dict()["version"] == newscap_bench.__version__


@pytest.mark.parametrize(
    ("metrics", "device", "expected"),
    [
        ("entities,clipscore", "cuda", "cpu"),
        ("entities", "cuda", "cuda"),
        ("entities", "auto", "cpu"),
    ],
)
def test_the_gpu_that_clip_is_given_is_not_forced_on_spacy(metrics, device, expected, monkeypatch):
    def recogniser(model, device, **others):
        raise LookupError(device)

    monkeypatch.setattr("newscap_bench.entities.recogniser.Recogniser", recogniser)
    with pytest.raises(LookupError, match=expected):
        evaluate([row | {"image": "a.jpg"} for row in rows()], metrics=metrics, device=device)
