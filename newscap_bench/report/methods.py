"""A methods paragraph for a saved result, and the papers that it cites.

It says only what the result records, so one of an earlier release gives a shorter paragraph.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from newscap_bench.errors import InputError, counted
from newscap_bench.metrics import metric_of
from newscap_bench.published import DATASET_PAPERS, Paper, papers
from newscap_bench.records.files import display_name, read_json_values, read_lines
from newscap_bench.report.columns import table_column
from newscap_bench.report.escaping import escape_latex, one_line
from newscap_bench.report.latex import latex_paragraph
from newscap_bench.report.lineup import Entry
from newscap_bench.report.published import corpus_named
from newscap_bench.report.saved import is_result, is_table, saved_entries, table_parts

_TOOL = "the newscap-bench contributors"
_TELL = "Tran et al., 2020"
# By metric: what to call it, and its paper.
_METRICS = {
    "bleu": ("BLEU", "Papineni et al., 2002"),
    "meteor": ("METEOR", "Denkowski and Lavie, 2014"),
    "rouge_l": ("ROUGE-L", "Lin, 2004"),
    "chrf": ("chrF", "Popović, 2015"),
    "cider": ("CIDEr", "Vedantam et al., 2015"),
    "entities": ("the precision and recall of named entities", None),
    "invented": ("the share of invented entities", None),
    "proper_nouns": ("the precision and recall of proper nouns", _TELL),
    "rare_nouns": ("the precision and recall of rare proper nouns", _TELL),
    "style": ("length, type-token ratio and Flesch reading ease", _TELL),
    "components": ("the precision and recall of caption components", "Yang et al., 2021"),
    "clipscore": ("CLIPScore", "Hessel et al., 2021"),
}
# By protocol: whose it is, its paper, how it prepares captions, and how it matches entities.
_PROTOCOLS = {
    "vacnic": (
        "the protocol of VACNIC",
        "Qu et al., 2024",
        "captions are transliterated to ASCII and their punctuation is deleted",
        "their lower-cased text",
    ),
    "tell": (
        "the protocol of Transform and Tell",
        _TELL,
        "the captions' punctuation is deleted",
        "their text and label",
    ),
    "coco": (
        "the protocol of COCO's caption evaluation",
        None,
        "captions are split by Stanford's tokeniser and lower-cased, and punctuation is dropped",
        "their text and label",
    ),
    "munichus": (
        "the protocol of MUNIChus",
        "Chen et al., 2026",
        "captions keep their case and punctuation, and each language is scored alone",
        "their lower-cased text",
    ),
}


class Methods:
    """A paragraph for each dataset of a result of `eval`, `compare` or `table`."""

    def __init__(self, path: str, corpus: str | None, latex: bool) -> None:
        self._corpus, self._latex = corpus, latex
        self._papers = dict(papers())
        self._cited: dict[str, None] = {}
        self.notes: list[str] = []
        self.paragraphs = []
        for title, entries, quoted in _datasets_in(path):
            self.paragraphs.append(self._paragraph(title, entries))
            for row in quoted:
                sources = (
                    (row.get("source"), row.get("printed_in")) if isinstance(row, dict) else ()
                )
                self._cited |= dict.fromkeys(name for name in papers() if name in sources)

    @property
    def bibtex(self) -> str:
        """With the papers of any quoted rows, so that a paper needs this one bibliography."""
        return "\n".join(self._papers[name].bibtex for name in self._cited)

    def _text(self, text: str) -> str:
        return escape_latex(text) if self._latex else one_line(text)

    def _citing(self, text: str, paper: str | None) -> str:
        if paper is None:
            return self._text(text)
        self._cited[paper] = None
        if self._latex:
            return rf"{self._text(text)}~\cite{{{self._papers[paper].key}}}"
        return f"{self._text(text)} ({paper})"

    def _paragraph(self, title: str | None, entries: Sequence[Entry]) -> str:
        first = entries[0]
        signature = dict(part.partition(":")[::2] for part in first.row.signature.split("|"))
        protocol = signature["protocol"].rpartition("-")[0]
        if protocol not in _PROTOCOLS:
            raise InputError(f"{first.place}: this release does not know its protocol. Upgrade.")
        whose, paper, preparation, matching = _PROTOCOLS[protocol]
        version = first.document.get("version")
        self._papers[_TOOL] = _tool(version)
        tool = self._citing(f"newscap-bench {version}" if version else "newscap-bench", _TOOL)
        ending = f"The scores' signature is {first.row.signature}"
        sentences = [
            f"We scored {self._samples(title, first)} with {tool}, following "
            f"{self._citing(whose, paper)}: {preparation}.",
            self._metrics(entries),
            *self._recogniser(signature, matching),
            *self._libraries(signature),
            *map(self._text, _cleaning(entries, signature)),
            *map(self._text, _statistics(entries, signature)),
            latex_paragraph([ending]) if self._latex else f"{one_line(ending)}.",
        ]
        return " ".join(sentences)

    def _samples(self, title: str | None, entry: Entry) -> str:
        origin = entry.origin
        count = counted(entry.row.n or 0, "synthetic sample" if entry.row.synthetic else "sample")
        corpora = [origin.corpus or _kind_of(origin.name)] if origin else []
        corpora += [corpus_named(title), self._corpus]
        known = [DATASET_PAPERS[corpus] for corpus in corpora if corpus in DATASET_PAPERS]
        name, paper = known[0] if known else (origin.name if origin else title, None)
        if paper is None and not entry.row.synthetic:
            self.notes.append(
                f"We know no paper for {name or 'these references'}. If they are from "
                f"{', '.join(DATASET_PAPERS)}, pass --corpus; otherwise add the citation yourself."
            )
        if name is None:
            return count
        dataset = self._citing(name, paper)
        if origin:
            return f"{count} from the {self._text(origin.split)} split of {dataset}"
        return f"{count} from {dataset}"

    def _metrics(self, entries: Sequence[Entry]) -> str:
        rows = [entry.row for entry in entries]
        ours: set[str | None] = set()
        own = []
        for key in dict.fromkeys(key for row in rows for key in row.scores):
            is_described = any(key in row.columns for row in rows)
            is_self_reported = any(key in row.self_reported for row in rows)
            if is_self_reported or (is_described and not metric_of(key)):
                own.append(self._text(table_column(key, rows).title.removesuffix(" ↓")))
            else:
                ours.add(metric_of(key) or "entities")  # No metric lists the entity types.
        named = [self._citing(*_METRICS[metric]) for metric in _METRICS if metric in ours]
        return f"We report {_in_words([*named, *own])}."

    def _recogniser(self, signature: Mapping[str, str], matching: str) -> Iterator[str]:
        recogniser = signature.get("ner", "none")
        if recogniser == "none":
            return
        if recogniser.startswith("stored-"):
            found = "Entities are those that were stored with the captions"
        else:
            spacy = self._citing("spaCy", "Honnibal et al., 2020")
            whose = "The predictions' entities" if "ref-entities" in signature else "Entities"
            found = f"{whose} were found by the {spacy} pipeline {self._text(recogniser)}"
        against = " against the dataset's own lists" if "ref-entities" in signature else ""
        yield f"{found}, and matched{against} on {matching}."

    def _libraries(self, signature: Mapping[str, str]) -> Iterator[str]:
        if "sacrebleu" in signature:
            sacrebleu = self._citing(f"sacreBLEU {signature['sacrebleu']}", "Post, 2018")
            is_multilingual = "language" in signature
            yield f"We took {'BLEU and chrF' if is_multilingual else 'chrF'} from {sacrebleu}."
        segmenters = [
            self._text(f"{name} {signature[name]}")
            for name in ("jieba", "mecab-python3", "unidic-lite")
            if name in signature
        ]
        if segmenters:
            yield f"Text without spaces was segmented with {_in_words(segmenters)}."
        if "clip" in signature:
            yield f"CLIPScore used the model {self._text(signature['clip'])}."


def _datasets_in(path: str) -> Iterator[tuple[str | None, list[Entry], Sequence[Any]]]:
    """Each dataset's title, its systems, and the quoted rows beside them."""
    name = display_name(path)
    refusal = InputError(
        f"{name} is not a saved result. Save one with --format json, as in: newscap-bench eval "
        "preds.jsonl --format json > result.json"
    )
    try:
        documents = [document for _, document in read_json_values(read_lines(path), name)]
    except InputError:
        if path == "-" or Path(path).is_file():
            raise refusal from None
        raise
    if not documents:
        raise refusal
    for document in documents:
        if is_table(document):
            parts = table_parts(document, name)
        elif is_result(document):
            parts = [(None, document)]
        else:
            raise refusal
        for title, result in parts:
            quoted = result.get("published")
            yield title, saved_entries(result, path), quoted if isinstance(quoted, list) else []


def _kind_of(dataset: str) -> str | None:
    """The importer that a stored dataset came through."""
    from newscap_bench.datasets import open_dataset, store  # Parquet is slow to import.

    return open_dataset(dataset).manifest.origin.kind if store.is_stored(dataset) else None


def _tool(version: str | None) -> Paper:
    fields = {
        "author": "{The newscap-bench contributors}",
        "title": "{newscap-bench}: Comparable Scores for News Image Captioning",
    }
    if version:
        fields["note"] = f"Version {escape_latex(version)}"
    return Paper("newscapbench", "misc", fields, details_from="CITATION.cff")


def _cleaning(entries: Sequence[Entry], signature: Mapping[str, str]) -> Iterator[str]:
    if signature.get("text") == "tidy":
        yield "White space and the encoding of accents were normalised beforehand."
    runs = [run for entry in entries for run in entry.document.get("runs") or [entry.document]]
    counts = [run["cleaned"] for run in runs if run.get("cleaned") is not None]
    if counts:
        yield (
            "Special tokens, think blocks, echoed prompts, preambles and wrapping quotes were "
            f"removed, which changed {counted(sum(counts), 'prediction')}"
            f"{' in all' if runs[1:] else ''}."
        )
    else:
        yield "The predictions were not otherwise cleaned."


def _statistics(entries: Sequence[Entry], signature: Mapping[str, str]) -> Iterator[str]:
    rows = [entry.row for entry in entries]
    languages = rows[0].groups.get("language", ()) if "language" in signature else ()
    if len(languages) > 1:
        yield f"Overall scores are the plain means over the {len(languages)} languages."
    fields = [by.replace("_", " ") for by in rows[0].groups if not languages or by != "language"]
    if fields:
        yield f"Samples were grouped by {_in_words(fields)}, and each group was scored on its own."
    runs = [f"{row.runs} runs of {row.name}" for row in rows if row.runs > 1]
    if runs:
        yield f"We give the mean and standard deviation over {_in_words(runs)}."

    resamples = next(
        (e.document["resamples"] for e in entries if e.document.get("resamples")), None
    )
    draws = f"{resamples:,} " if resamples else ""
    if any(row.intervals for row in rows):
        spread = ", and for several runs also from their spread" if runs else ""
        yield (
            f"We give 95% intervals from {draws}bootstrap resamples of the samples, which "
            f"keep an article's captions together where articles are known{spread}."
        )
    tested = [row for row in rows if row.p_values or row.adjusted_p_values]
    if tested:
        name = entries[0].document.get("baseline") or rows[0].name
        baseline = next((row for row in rows if row.name == name), rows[0])
        over_runs = [row.runs > 1 or baseline.runs > 1 for row in tested]
        randomisation = f"paired randomisation tests with {draws}trials"
        t_tests = "t tests that combine the variance over runs with a paired bootstrap"
        tests = t_tests if all(over_runs) else randomisation
        if len(set(over_runs)) > 1:
            tests = f"{randomisation}, or where there are several runs by {t_tests}"
        correction = ", with Holm's correction over the systems" if tested[1:] else ""
        yield f"Systems were compared with {name} by two-sided {tests}{correction}."


def _in_words(items: Sequence[str]) -> str:
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])}{',' if items[2:] else ''} and {items[-1]}"
