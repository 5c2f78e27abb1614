"""Showing what was read, so that a wrong field or pairing is seen before its score is used."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from newscap_bench.errors import quoted
from newscap_bench.system.progress import say

if TYPE_CHECKING:
    from newscap_bench.scoring.samples import Samples


def say_what_was_read(gathered: Sequence["Samples"]) -> None:
    for system in gathered:
        for read in system.input:
            say(_line(read))


def check_images_may_be_shown(gathered: Sequence["Samples"]) -> None:
    from newscap_bench.records.images import refuse_links_that_leave

    for system in gathered:
        refuse_links_that_leave(system.records)


def _line(read: Mapping[str, Any]) -> str:
    line = f"read {read['file']}"
    if read["toolchain"]:
        line += f" as {read['toolchain']}"
    line += f": {read['prediction_field']!r}" if read["prediction_field"] else ": its captions"
    sources = [repr(read["reference_field"])] if read["reference_field"] else []
    if read["paired_by"] != "row":
        sources.append(read["references"])
    if sources:
        line += f" against {' of '.join(sources)}, paired by {read['paired_by']}"
    texts = [quoted(text, 50) for text in read["first_pair"].values() if text is not None]
    return f"{line}. First: {' / '.join(texts)}"
