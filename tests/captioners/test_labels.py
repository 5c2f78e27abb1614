"""What a shared file may say of a system."""

import pytest

from newscap_bench.captioners.labels import shareable


@pytest.mark.parametrize(
    ("model", "shared"),
    [
        ("gpt-4o", "gpt-4o"),
        ("Qwen/Qwen3-VL-8B", "Qwen/Qwen3-VL-8B"),
        ("../../clients/acme/ckpt-9", "ckpt-9"),
        ("clients/acme/ckpt-9/", "ckpt-9"),
        ("acme/ckpt-9", "ckpt-9"),
        ("./ckpt-9", "ckpt-9"),
        ("~/ckpt-9", "ckpt-9"),
        ("hf:/ckpt-9", "ckpt-9"),
        ("C:\\acme\\ckpt-9", "ckpt-9"),
    ],
)
def test_only_the_last_part_of_a_path(model, shared, tmp_path, monkeypatch):
    (tmp_path / "acme" / "ckpt-9").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert shareable({"model": model}) == {"model": shared}


def test_only_the_values_of_decoding_settings():
    decoding = {"temperature": None, "stop": ["/"], "user": 4711, "api_key": "sk-1"}
    decoding["chat_template_kwargs"] = {"enable_thinking": False, "customer": "Acme"}
    shared = shareable({"decoding": decoding})
    assert shared["decoding"] == {
        "temperature": None,
        "stop": ["/"],
        "chat_template_kwargs": {"enable_thinking": False, "other_fields": ["customer"]},
        "other_fields": ["api_key", "user"],
    }
    assert shareable(shared) == shared
