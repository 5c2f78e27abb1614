"""Showing what was read, so that a wrong field or pairing is seen before its score is used."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from newscap_bench.system.progress import say

if TYPE_CHECKING:
    from newscap_bench.scoring.samples import Samples


def say_what_was_read(gathered: Sequence["Samples"]) -> None:
    for system in gathered:
        for read in system.input:
            say(f"read {read['file']}")
