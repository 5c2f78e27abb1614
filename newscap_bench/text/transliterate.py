"""ASCII transliteration."""

import re
from functools import lru_cache

from unidecode import unidecode

_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_character = lru_cache(maxsize=None)(unidecode)


def transliterate(text: str) -> str:
    """Unidecode's result, sooner: it goes character by character, so ASCII can be passed over."""
    return text if text.isascii() else _NOT_ASCII.sub(lambda found: _character(found[0]), text)
