"""What scoring must know of a language: its script, and how to cut its text into words."""

import logging
import re
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from threading import Lock
from typing import Any

from newscap_bench.errors import MissingRequirementError

ENGLISH = "en"
SEGMENTERS = {"zh": ("jieba",), "yue": ("jieba",), "ja": ("mecab-python3", "unidic-lite")}
"""By language, the packages that find its words."""

_OTHER_SPELLINGS = {
    **dict.fromkeys(("eng", "english"), ENGLISH),
    **dict.fromkeys(("zho", "cmn", "chinese", "mandarin"), "zh"),
    **dict.fromkeys(("jpn", "japanese"), "ja"),
    "cantonese": "yue",
}
_LETTER = re.compile(r"[^\W\d_]")
# The ranges hold the Latin letters, with their accented, phonetic and full-width forms.
_NOT_LATIN = re.compile(r"[^\W\d_\x00-\u036f\u1d00-\u1eff\u2000-\u2bff\ufb00-\ufb06\uff00-\uff5f]")
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)
_mecab_in_use = Lock()  # A tagger keeps the last text's state.


def code_of(language: str) -> str:
    """The language without its region or script: zh for "zh-TW", and for "Chinese"."""
    first = re.split(r"[-_ ]", language.strip().lower())[0]
    return _OTHER_SPELLINGS.get(first, first)


def is_in_another_script(text: str) -> bool:
    """Whether most of its words are not in Latin letters. A foreign name is not enough."""
    if text.isascii() or not _NOT_LATIN.search(text):
        return False
    # Where spaces do not part the words, a word is about two characters long.
    foreign = len(_UNSPACED.findall(text)) / 2
    latin = 0
    for word in _UNSPACED.sub(" ", text).split():
        if _NOT_LATIN.search(word):
            foreign += 1
        elif _LETTER.search(word):
            latin += 1
    return foreign > latin


def lacks_spaces(text: str) -> bool:
    """Whether it is mostly in a script that puts no spaces between words."""
    return not text.isascii() and 2 * len(_UNSPACED.findall(text)) > len(_LETTER.findall(text))


def segmented(text: str, language: str) -> str:
    """The text with spaces between its words. Without a segmenter, it is left as it is."""
    code = code_of(language)
    if code not in SEGMENTERS:
        return text
    words = _mecab()(text) if code == "ja" else " ".join(_jieba().cut(text))
    return " ".join(words.split())


@cache
def sacrebleu() -> Any:
    version_of("sacrebleu")
    return import_module("sacrebleu")


def version_of(package: str) -> str:
    """The version of a package in the `multilingual` extra. A missing one is an error."""
    from importlib import metadata  # It is slow to import.

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        raise MissingRequirementError(
            f"These scores need the package {package}. Install the extra that has it: "
            "pip install 'newscap-bench[multilingual]'"
        ) from None


@cache
def _jieba() -> Any:
    version_of("jieba")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It imports pkg_resources, which warns.
        jieba = import_module("jieba")
    jieba.setLogLevel(logging.WARNING)
    # A segmenter of our own is safe from words that the user's program adds to jieba's. Its
    # dictionary is read afresh, since jieba's cache is a file that anyone may have left in /tmp.
    segmenter = jieba.Tokenizer()
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return segmenter


@cache
def _mecab() -> Callable[[str], str]:
    for package in SEGMENTERS["ja"]:
        version_of(package)
    # MeCab would prefer the full unidic, if that is installed, and cut words differently.
    folder = import_module("unidic_lite").DICDIR
    tagger = import_module("MeCab").Tagger(f'-Owakati -r "{folder}/mecabrc" -d "{folder}"')

    def parse(text: str) -> str:
        with _mecab_in_use:
            return str(tagger.parse(text))

    return parse
