"""The Snowball English stemmer (Porter2), in the revision that METEOR's jar holds.

The snowballstemmer package gives the same stems in its 2.x series, and the tests compare the two.
It is several times slower, which would make stemming the longest part of a run.
"""

import re

# While a word is stemmed, a y that acts as a consonant is written Y.
_CONSONANT_Y = re.compile("(^|[aeiouy])y")
_VOWEL = re.compile("[aeiouy]")
# R1 and R2, the regions in which suffixes may go, begin at the ends of the two groups.
_SYLLABLE = "[^aeiouy]*[aeiouy]+[^aeiouy]"
_REGIONS = re.compile(f"(gener|commun|arsen|{_SYLLABLE}|.*)({_SYLLABLE}|.*)", re.DOTALL)
_SHORT_ENDING = re.compile(r"(?:[^aeiouy][aeiouy][^aeiouywxY]|^[aeiouy][^aeiouy])\Z")
_DOUBLES = tuple(letter * 2 for letter in "bdfgmnprt")


def _table(pairs: str) -> dict[str, str]:
    """'a>b c' is {'a': 'b', 'c': ''}."""
    return {old: new for old, _, new in (pair.partition(">") for pair in pairs.split())}


_IRREGULAR = _table(
    "skis>ski skies>sky dying>die lying>lie tying>tie idly>idl gently>gentl ugly>ugli early>earli "
    "only>onli singly>singl sky>sky news>news howe>howe atlas>atlas cosmos>cosmos bias>bias "
    "andes>andes"
)
_FINAL_IN_SINGULAR = frozenset(
    _table("inning outing canning herring earring proceed exceed succeed")
)
_STEP_2 = _table(
    "tional>tion enci>ence anci>ance abli>able entli>ent izer>ize ization>ize ational>ate "
    "ation>ate ator>ate alism>al aliti>al alli>al fulness>ful ousli>ous ousness>ous iveness>ive "
    "iviti>ive biliti>ble bli>ble ogi>og fulli>ful lessli>less li"
)
_STEP_3 = _table("tional>tion ational>ate alize>al icate>ic iciti>ic ical>ic ful ness ative")
_STEP_4 = _table("al ance ence er ic able ible ant ement ment ent ism ate iti ous ive ize ion")
_MUST_FOLLOW = {"ogi": ("l",), "li": tuple("cdeghkmnrt"), "ion": ("s", "t")}
_STEPS = [
    (step, tuple(sorted(step, key=len, reverse=True))) for step in (_STEP_2, _STEP_3, _STEP_4)
]
_LAST_PAIRS = frozenset(suffix[-2:] for suffix in (*_STEP_2, *_STEP_3, *_STEP_4, "ed", "ng", "ll"))


def stem(word: str) -> str:
    """The word is in lower case."""
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if len(word) < 3 or not (word[-1] in "sey'" or word[-2:] in _LAST_PAIRS or word[0] == "'"):
        return word
    word = word.removeprefix("'")
    if "y" in word:
        word = _CONSONANT_Y.sub(r"\1Y", word)
    regions = _REGIONS.match(word)
    assert regions is not None
    r1, r2 = regions.end(1), regions.end(2)

    if word[-1] in "sd'":
        word = _drop_plural(word)
    if word not in _FINAL_IN_SINGULAR:
        if word.endswith(("ed", "ing", "edly", "ingly")):
            word = _drop_tense(word, r1)
        if len(word) > 2 and word[-1] in "yY" and word[-2] not in "aeiouy":
            word = word[:-1] + "i"
        if word[-2:] in _LAST_PAIRS:
            word = _drop_derivations(word, r1, r2)
        word = _drop_last_letter(word, r1, r2)
    return word.replace("Y", "y")


def _drop_plural(word: str) -> str:
    """Steps 0 and 1a."""
    if "'" in word:
        word = re.sub(r"('s'|'s|')\Z", "", word, count=1)
    if word.endswith("sses"):
        return word[:-2]
    if word.endswith(("ied", "ies")):
        return word[:-2] if len(word) > 4 else word[:-1]
    if word.endswith("s") and not word.endswith(("us", "ss")) and _VOWEL.search(word[:-2]):
        return word[:-1]
    return word


def _drop_tense(word: str, r1: int) -> str:
    """Step 1b."""
    inflected = word.removesuffix("ly")
    if inflected.endswith("eed"):
        return inflected[:-1] if len(inflected) - 3 >= r1 else word
    base = inflected[:-2] if inflected.endswith("ed") else inflected[:-3]
    if not _VOWEL.search(base):
        return word
    if base.endswith(_DOUBLES):
        return base[:-1]
    if base.endswith(("at", "bl", "iz")) or (len(base) == r1 and _SHORT_ENDING.search(base)):
        return base + "e"
    return base


def _drop_derivations(word: str, r1: int, r2: int) -> str:
    """Steps 2 to 4. Each considers only its longest suffix that fits."""
    for step, suffixes in _STEPS:
        if word.endswith(suffixes):
            suffix = next(filter(word.endswith, suffixes))
            base = word[: -len(suffix)]
            region = r2 if step is _STEP_4 or suffix == "ative" else r1
            if len(base) >= region and base.endswith(_MUST_FOLLOW.get(suffix, "")):
                word = base + step[suffix]
    return word


def _drop_last_letter(word: str, r1: int, r2: int) -> str:
    """Step 5."""
    last = len(word) - 1
    if word.endswith("e") and (last >= r2 or (last >= r1 and not _SHORT_ENDING.search(word[:-1]))):
        return word[:-1]
    return word[:-1] if last >= r2 and word.endswith("ll") else word
