"""Keeping users' text as text in each output format."""

import re
import unicodedata

from newscap_bench.system.progress import printable

# "@" and "$" start mentions and mathematics on GitHub; ":" and "www." start links and emoji.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_GREEK = {
    "SMALL": "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho "
    "sigma tau upsilon phi chi psi omega",
    "CAPITAL": "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega",
}
_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # A row that starts with one of these would be read as an argument of the "\\" before it.
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "≤": r"$\leq$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "✓": r"\checkmark{}",
        "▽": r"$\bigtriangledown$",
        "↓": r"$\downarrow$",
        "↑": r"$\uparrow$",
        "≥": r"$\geq$",
        "−": "$-$",
        "→": r"$\rightarrow$",
        "`": r"\textasciigrave{}",
        **{
            unicodedata.lookup(f"GREEK {case} LETTER {name.replace('mbd', 'md')}"): rf"$\{name}$"
            for case, names in _GREEK.items()
            for name in names.split()
        },
        # LaTeX's default font encoding lacks these.
        **{c: rf"{{\fontencoding{{T1}}\selectfont {c}}}" for c in "«»ÐðÞþĄąĘęĮįŲųĐđŊŋ‚„‹›"},
        '"': r"{\fontencoding{T1}\selectfont\textquotedbl}",
    }
)
# Not in pdfLaTeX's fonts, which hold Latin-1, most of Latin Extended-A and some punctuation.
_BEYOND_LATEX = re.compile("[^\x20-\u017e–—‘’“”…•€]|[ĦħĸĿŀŉŦŧ]")
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_LIGATURE = re.compile(r"([-',])(?=\1)")


class WithLatex(str):
    """A text for which the user has written LaTeX of their own. Other formats show the text."""

    latex: str

    def __new__(cls, text: str, latex: str) -> "WithLatex":
        both = super().__new__(cls, text)
        both.latex = latex
        return both

    def __add__(self, ending: str) -> "WithLatex":
        space = " " if ending.startswith(" ") else ""
        return WithLatex(f"{self}{ending}", f"{self.latex}{space}{escape_latex(ending)}")


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda found: "\\" + found.group(), one_line(text))


def escape_latex(text: str) -> str:
    """A character that would stop pdfLaTeX is transliterated, or else given by its number."""
    from unidecode import unidecode

    if isinstance(text, WithLatex):
        return text.latex

    def substitute(found: re.Match[str]) -> str:
        character = found.group()
        if ord(character) in _LATEX:
            return character
        return one_line(unidecode(character)) or f"[U+{ord(character):04X}]"

    text = _BEYOND_LATEX.sub(substitute, unicodedata.normalize("NFC", one_line(text)))
    return _LIGATURE.sub(r"\1{}", text.translate(_LATEX))


def is_beyond_latex(text: str) -> bool:
    """Whether `escape_latex` must change some of its letters."""
    beyond = _BEYOND_LATEX.findall(unicodedata.normalize("NFC", one_line(text)))
    return any(ord(character) not in _LATEX for character in beyond)


def escape_spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula.

    A text that already looks escaped gets one too, so that a reader can always take one off.
    """
    text = printable(text)
    return "'" + text if _FORMULA.match(text) else text
