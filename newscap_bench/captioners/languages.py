"""The language that a caption is asked for in."""

from newscap_bench.captioners.captioner import CaptionInput
from newscap_bench.text.languages import ENGLISH, code_of

_NAMES = {
    "am": "Amharic", "ar": "Arabic", "bn": "Bengali", "cs": "Czech", "da": "Danish",
    "de": "German", "el": "Greek", "es": "Spanish", "fa": "Persian", "fi": "Finnish",
    "fr": "French", "gu": "Gujarati", "ha": "Hausa", "he": "Hebrew", "hi": "Hindi",
    "hu": "Hungarian", "id": "Indonesian", "it": "Italian", "ja": "Japanese", "ko": "Korean",
    "mr": "Marathi", "my": "Burmese", "ne": "Nepali", "nl": "Dutch", "no": "Norwegian",
    "pa": "Punjabi", "pl": "Polish", "ps": "Pashto", "pt": "Portuguese", "ro": "Romanian",
    "ru": "Russian", "si": "Sinhala", "sr": "Serbian", "sv": "Swedish", "sw": "Swahili",
    "ta": "Tamil", "te": "Telugu", "th": "Thai", "tr": "Turkish", "uk": "Ukrainian",
    "ur": "Urdu", "vi": "Vietnamese", "yue": "Cantonese", "zh": "Chinese",
}  # fmt: skip


def foreign_language(sample: CaptionInput) -> str | None:
    """The words that follow "in" in a prompt, or None for English and for no stated language."""
    stated = (sample.language or "").strip()
    code = code_of(stated)
    if code in ("", ENGLISH):
        return None
    if code in _NAMES:
        return _NAMES[code]
    if len(code) > 3:  # The source spells out its name.
        return stated.title()
    return f'the language whose code is "{stated}"'
