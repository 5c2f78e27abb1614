import re
from contextlib import suppress
from datetime import datetime

import bson as pymongo_bson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newscap_bench.datasets.importers import bson

WANTED = frozenset({b"a", b"text"})
FLOATS = st.floats(allow_nan=False)
NAMES = st.sampled_from(["a", "text", "0", "12"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text() | FLOATS,
    lambda values: st.lists(values) | st.lists(FLOATS) | st.dictionaries(NAMES, values),
    max_leaves=12,
)


@settings(max_examples=60)
@given(st.dictionaries(NAMES, VALUES))
def test_reads_what_pymongo_writes(document):
    assert bson.decode(pymongo_bson.encode(document), WANTED) == document


def test_steps_over_every_other_type():
    others = [
        *(1.5, "é", {"a": 1}, [1], b"\0\1", True, None, 1, 2**40, re.compile("a+", re.IGNORECASE)),
        *(datetime(2020, 4, 21), pymongo_bson.ObjectId(), pymongo_bson.Timestamp(1, 2)),
        *(pymongo_bson.Code("f"), pymongo_bson.Code("f", {"x": 1}), pymongo_bson.Decimal128("1")),
        *(pymongo_bson.MinKey(), pymongo_bson.MaxKey()),
    ]
    unwanted = {f"other{n}": value for n, value in enumerate(others)}
    data = pymongo_bson.encode(
        {**unwanted, "a": {**unwanted, "text": pymongo_bson.ObjectId("f" * 24)}}
    )
    assert bson.decode(data, WANTED) == {"a": {"text": "f" * 24}}


def test_long_vectors_and_arrays_of_the_same_size():
    vector = [n / 7 for n in range(1100)]
    for values in (vector, [*vector[:-1], 2**40], [0.5, "abc"]):
        assert bson.decode(pymongo_bson.encode({"a": values}), WANTED) == {"a": values}


def test_damage_raises_only_its_own_error():
    data = pymongo_bson.encode({"x": "skip", "a": [{"text": "é"}, [0.5, 1.5], None, 7]})
    for position in range(len(data)):
        with pytest.raises(bson.BsonError):
            bson.decode(data[:position], WANTED)
        for byte in (0, 1, 3, 4, 11, 127, 255):
            with suppress(bson.BsonError):  # A changed letter or number is still valid.
                bson.decode(data[:position] + bytes([byte]) + data[position + 1 :], WANTED)
