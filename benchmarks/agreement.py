"""Comparing a result with another program's."""

import pytest

TEXT_METRICS = "bleu,meteor,rouge_l,cider"


def assert_agrees(found, expected, place="result"):
    """Everything in `expected` is in `found`: scores within 1e-6, and counts exactly."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{place} lacks {key}"
            # Where pycocoevalcap gives a lone sample a CIDEr of 0, ours is undefined.
            if (key, found[key], value) != ("cider", None, 0):
                assert_agrees(found[key], value, f"{place}.{key}")
        if "subsets" in expected:
            assert found["subsets"].keys() == expected["subsets"].keys()
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=0, abs=1e-6), place
    else:
        assert found == expected, place
