"""Removing differences that nobody can see, and that would change a score."""

import re
import unicodedata

_LINE_BREAK = re.compile("\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def tidy(text: str) -> str:
    """Composed accents (NFC), and single spaces between words only."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def without_line_breaks(text: str) -> str:
    """All that --verbatim changes: the Java tools read one caption per line."""
    return _LINE_BREAK.sub(" ", text)
