"""Forks, pools, dying processes, and another Python."""

import ast
import multiprocessing
import pickle
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import spacy
from torch.utils.data import DataLoader

from newscap_bench import NewscapError
from newscap_bench.entities import spacy_analyser, spacy_worker
from newscap_bench.entities.recogniser import Recogniser

PARIS = [(("Paris", "CITY"),)]


@pytest.fixture(scope="module")
def ruler(save_ruler, tmp_path_factory):
    return save_ruler(tmp_path_factory.mktemp("ruler"))


@pytest.mark.parametrize("is_native", [True, False])
def test_forks_of_a_process_that_has_recognised(empty_cache, monkeypatch, ruler, is_native):
    monkeypatch.setenv("NEWSCAP_THREADS", "2")
    recogniser = Recogniser() if is_native else Recogniser(ruler)
    texts = [f"Rain in Paris{'.' if n % 2 else '!'}{' ' * n}" for n in range(400)]
    expected = [(("Paris", "GPE" if is_native else "CITY"),)] * 100
    assert recogniser.mentions(texts[:100]) == expected
    with multiprocessing.get_context("fork").Pool(1) as pool:  # which pickles the recogniser
        assert pool.apply_async(recogniser.mentions, [texts[100:200]]).get(120) == expected
    options = {"num_workers": 1, "timeout": 120, "multiprocessing_context": "fork"}
    assert list(DataLoader(texts[200:300], 100, collate_fn=recogniser.mentions, **options)) == [
        expected
    ]
    assert recogniser.mentions(texts[300:]) == expected


def test_a_killed_process_leaves_no_worker(ruler):
    script = """if True:
        import sys
        from newscap_bench.entities.recogniser import Recogniser
        Recogniser(sys.argv[1], python=sys.executable)
        print(flush=True)
        sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen([sys.executable, "-c", script, ruler], **pipes) as parent:
        parent.stdout.readline()
        (worker,) = parent.children()
        parent.kill()
        for _ in range(200):
            if psutil.wait_procs([worker], 0.1)[0] or worker.status() == psutil.STATUS_ZOMBIE:
                break
        else:
            pytest.fail("The worker is still running.")


def test_another_python_is_named_with_its_spacy_and_replaced_when_it_dies(ruler):
    recogniser = Recogniser(ruler, python=sys.executable, cache=False)
    assert recogniser.name == f"{Recogniser(ruler).name}+spacy-{spacy.__version__}"
    assert recogniser.labels == ("CITY",)
    assert recogniser.sentences(["One. Two.", ""]) == [["One. Two."], []]
    with pytest.raises(NewscapError, match="has no tagger"):
        recogniser.tags(["Paris"])
    spacy_analyser._loaded[recogniser._analyser._key]._process.kill()
    with pytest.raises(NewscapError, match="ended with status -9"):
        recogniser.mentions(["Paris"])
    assert pickle.loads(pickle.dumps(recogniser)).mentions(["Paris"]) == PARIS


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "is not a program"),
        ("not a script", "cannot be started"),
        ("#!/bin/sh\nexit 3", "ended with status 3"),
        ("#!/bin/sh\necho Welcome; sleep 9", "printed 'Welcome"),
        (f'#!/bin/sh\nexec {sys.executable} -S "$@"', "No module named 'spacy'"),
    ],
)
def test_a_python_that_cannot_serve_is_refused(tmp_path, script, cause):
    if script:
        (tmp_path / "python").write_text(script)
        (tmp_path / "python").chmod(0o755)
    with pytest.raises(NewscapError, match=f"--ner-python .*{cause}"):
        Recogniser(python=tmp_path / "python")


def test_the_worker_keeps_to_the_syntax_of_python_37():
    """`make parity` runs it under that Python, if NEWSCAP_TEST_PYTHON names one."""
    source = Path(spacy_worker.__file__).read_text()
    ast.parse(source, feature_version=(3, 7))
    assert "newscap_bench" not in source
