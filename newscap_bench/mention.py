"""The unit of entity scoring."""

from typing import NamedTuple


class Mention(NamedTuple):
    """One named entity as it stands in a text."""

    text: str
    label: str


Mentions = tuple[Mention, ...]
