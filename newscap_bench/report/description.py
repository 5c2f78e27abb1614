"""The TOML file that describes a table. docs/tables.md has its keys."""

import glob
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from newscap_bench.errors import InputError, quoted
from newscap_bench.published import DATASET_TITLES, published_rows
from newscap_bench.records.files import read_lines
from newscap_bench.report.assembly import Request
from newscap_bench.report.escaping import WithLatex
from newscap_bench.report.lineup import Entry
from newscap_bench.report.paper import ColumnChoice, Layout, RowChoice
from newscap_bench.report.published import Quoting
from newscap_bench.report.saved import entries_in, latex_key, users_rows
from newscap_bench.report.table import ACL_TEXT_WIDTH
from newscap_bench.scoring.options import Options, listed
from newscap_bench.system.documents import validated

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_OPTIONS = Options.__dataclass_fields__
_MISPLACED = "is a key of the whole table. Move it above the first [header]."


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _is_texts(value: object) -> bool:
    """Whether it is a text, or a list of one or more."""
    texts = value if isinstance(value, list) and value else [value]
    return all(isinstance(text, str) and text.strip() for text in texts)


def _all_or_some(value: object) -> object:
    if not isinstance(value, bool) and not _is_texts(value):
        raise ValueError("must be true, false or a list of names")
    return _as_list(value)


def _name_or_false(value: object) -> object:
    if not isinstance(value, str | bool):
        raise ValueError("must be a row's name, or false")
    return value


def _by_dataset(value: object) -> object:
    files = value if isinstance(value, dict) and value else {None: value}
    if not all(map(_is_texts, files.values())):
        raise ValueError("must be a file, a glob or a list of them")
    return {dataset: _as_list(patterns) for dataset, patterns in files.items()}


_Text = Annotated[str, Field(min_length=1)]
_Texts = Annotated[list[_Text], BeforeValidator(_as_list)]
_AllOrSome = Annotated[bool | list[str], BeforeValidator(_all_or_some)]
_Decimals = Annotated[int, Field(ge=0, le=6)]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, str_strip_whitespace=True)


class _Column(_Keys):
    score: _Text
    heading: _Text | None = None
    decimals: _Decimals | None = None


class _Row(_Keys):
    name: _Text
    files: Annotated[dict[str | None, list[str]], BeforeValidator(_by_dataset)]
    prediction_field: _Text | None = None
    group: str = ""
    ticks: _Texts = []


class _Description(_Keys):
    caption: _Text | None = None
    caption_latex: _Text | None = None
    label: Annotated[str, AfterValidator(latex_key)] = "tab:results"
    columns: Annotated[list[Any], BeforeValidator(_as_list)] = []
    decimals: _Decimals | None = None
    intervals: bool = False
    baseline: Annotated[str | bool, BeforeValidator(_name_or_false)] = True
    differences: _AllOrSome = False
    ticks: _Texts = []
    by: _Texts | None = None
    breakdown: Literal["across", "down"] | None = None
    published: _AllOrSome = False
    published_rows: _Text | None = None
    text_width: Annotated[float, Field(ge=200, le=2000)] = ACL_TEXT_WIDTH
    latex: dict[str, _Text] = {}
    scoring: dict[str, Any] = {}
    datasets: dict[str, dict[str, Any]] = {}
    rows: Annotated[list[dict[str, Any]], Field(min_length=1)]


def described(path: str, flags: Mapping[str, Any]) -> tuple[Request, list[Path]]:
    """The table, and every file that it reads. `flags` are scoring options that overrule it."""
    text = "\n".join(line.rstrip("\r\n") for line in read_lines(path))
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = " Put a text that holds backslashes in 'single quotes'." if "\\" in text else ""
        raise InputError(f"{path}: not valid TOML: {error}.{hint}") from None
    reader = _Reader(path, validated(_Description, document, path), flags)
    return reader.request(), reader.inputs


def _fault(place: str, key: str, cause: str) -> InputError:
    return InputError(f"{place}: {quoted(key)}: {cause}")


class _Reader:
    def __init__(self, path: str, keys: _Description, flags: Mapping[str, Any]) -> None:
        self._path, self._keys, self._flags = path, keys, flags
        self._unused_latex = list(keys.latex)
        self.inputs: list[Path] = []

    def request(self) -> Request:
        keys = self._keys
        headings: list[str | None] = [*map(self._text, keys.datasets)] or [None]
        options = {heading: self._options(heading) for heading in headings}
        rows = self._rows()
        entries = [entry for h in headings for entry in self._entries(rows, h, options[h])]
        layout = self._layout([row for _, row in rows])
        if self._unused_latex:
            cause = "is not a name, group, tick, heading or dataset in this file."
            raise _fault(self._path, "latex", f"{quoted(self._unused_latex[0])} {cause}")
        baseline = next(iter(layout.rows)) if keys.baseline is True else keys.baseline
        return Request(entries, options, layout, self._quoting(), baseline, self._path)

    def _text(self, text: str) -> str:
        """With the LaTeX that the file gives for it, if any."""
        if text in self._unused_latex:
            self._unused_latex.remove(text)
        return WithLatex(text, self._keys.latex[text]) if text in self._keys.latex else text

    def _file(self, name: str) -> Path:
        """Paths start from the folder of the TOML file, wherever the command is run."""
        self.inputs.append(Path(self._path).parent / Path(name).expanduser())
        return self.inputs[-1]

    def _rows(self) -> list[tuple[str, _Row]]:
        """Each with its place for a message, and with its files under their datasets' names."""
        rows: list[tuple[str, _Row]] = []
        datasets = list(self._keys.datasets)
        for number, given in enumerate(self._keys.rows, 1):
            place = f"{self._path}, row {number}"
            for key in given:
                if key in _Description.model_fields and key not in _Row.model_fields:
                    raise _fault(place, key, _MISPLACED)
            row = validated(_Row, given, place)
            if any(row.name == earlier.name for _, earlier in rows):
                cause = f"{quoted(row.name)} is taken. List all its runs under 'files'."
                raise _fault(place, "name", cause)
            for tick in row.ticks:
                if tick not in self._keys.ticks:
                    cause = f"{quoted(tick)} is not among the 'ticks' at the file's top."
                    raise _fault(place, "ticks", cause)
            if None in row.files and len(datasets) == 1:
                row.files = {datasets[0]: row.files[None]}
            for name in row.files:
                if name is None and datasets:
                    cause = f'name the dataset of each, as in files.{datasets[0]} = "preds.jsonl".'
                    raise _fault(place, "files", cause)
                if name is not None and name not in datasets:
                    raise _fault(place, f"files.{name}", f"there is no [datasets.{name}].")
            rows.append((place, row))
        return rows

    def _entries(
        self, rows: Sequence[tuple[str, _Row]], heading: str | None, options: Mapping[str, Any]
    ) -> list[Entry]:
        """Every file of one dataset."""
        entries = []
        for place, row in rows:
            field = row.prediction_field or options.get("prediction_field")
            for file in self._matches(row.files.get(heading, ()), place):
                entry = _system_in(file, row.name, place).named(self._text(row.name))
                entries.append(replace(entry, heading=heading, prediction_field=field))
        baseline, names = self._keys.baseline, dict.fromkeys(entry.row.name for entry in entries)
        if not entries:
            raise _fault(self._path, f"datasets.{heading}", "no row has files for it.")
        if isinstance(baseline, str) and baseline not in names:
            where = f" with files for {heading}" if heading else ""
            cause = f"{quoted(baseline)} is not a row{where}: {', '.join(map(quoted, names))}."
            raise _fault(self._path, "baseline", cause)
        return entries

    def _matches(self, patterns: Sequence[str], place: str) -> list[str]:
        """Each file once, in the order of their names."""
        folder = Path(self._path).parent
        found: dict[Path, str] = {}
        for pattern in (str(Path(pattern).expanduser()) for pattern in patterns):
            names = [pattern]
            if not (folder / pattern).exists():
                names = sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
            if not names:
                raise _fault(place, "files", f"no file matches {folder / pattern}.")
            for file in map(self._file, names):
                found.setdefault(file.resolve(), str(file))
        return list(found.values())

    def _layout(self, rows: Sequence[_Row]) -> Layout:
        keys, columns = self._keys, []
        for number, given in enumerate(keys.columns, 1):
            fields = {"score": given} if isinstance(given, str) else given
            column = validated(_Column, fields, f"{self._path}, column {number}")
            heading = column.heading and self._text(column.heading)
            columns.append(ColumnChoice(column.score, heading, column.decimals))
        if keys.differences and keys.baseline is False:
            raise _fault(self._path, "differences", "they need a 'baseline'.")
        caption = keys.caption
        if keys.caption_latex:
            caption = WithLatex(caption or keys.caption_latex, keys.caption_latex)
        try:
            groupings = Options(by=self._flags.get("by", keys.by)).groupings
        except InputError as error:
            raise _fault(self._path, "by", str(error)) from None
        return Layout(
            columns=columns,
            decimals=keys.decimals,
            intervals=keys.intervals,
            differences=keys.differences,
            rows={self._text(r.name): RowChoice(self._text(r.group), r.ticks) for r in rows},
            ticks=list(map(self._text, keys.ticks)),
            by=[grouping.field for grouping in groupings] or None,
            across=None if keys.breakdown is None else keys.breakdown == "across",
            caption=caption,
            label=keys.label,
            text_width=keys.text_width,
        )

    def _quoting(self) -> Quoting:
        wanted, own_file = self._keys.published, self._keys.published_rows
        systems = None if isinstance(wanted, bool) else wanted
        ours = [row for corpus in DATASET_TITLES for row in published_rows(corpus)]
        known = dict.fromkeys(row.system or "" for row in ours)
        for name in systems or ():
            if name not in known:
                cause = f"we quote no {quoted(name)}. Choose from {'; '.join(known)}."
                raise _fault(self._path, "published", cause)
        encoding = self._flags.get("encoding") or self._keys.scoring.get("encoding")
        own_rows = users_rows(str(self._file(own_file)), encoding) if own_file else ()
        return Quoting(with_published=bool(wanted), own_rows=own_rows, systems=systems)

    def _options(self, heading: str | None) -> dict[str, Any]:
        """A Scorer's keywords for one dataset."""
        tables = {"scoring": self._keys.scoring}
        if heading is not None:
            tables[f"datasets.{heading}"] = self._keys.datasets[heading]
        options: dict[str, Any] = {"by": self._keys.by}
        for table, given in tables.items():
            for key, value in given.items():
                try:
                    options |= self._option(key.replace("-", "_"), value)
                except InputError as error:
                    raise _fault(self._path, f"{table}.{key}", str(error)) from None
        return options | dict(self._flags)

    def _option(self, name: str, value: Any) -> dict[str, Any]:
        _check_option(name, value)
        if name in ("refs", "ids", "images"):
            files = [self._file(file) for file in ([value] if isinstance(value, str) else value)]
            for file in files:
                if not file.exists():
                    raise InputError(f"{file} does not exist.")
            value = files if len(files) > 1 else files[0]
        if name == "refs":
            return {"references": value}
        if name != "clip_model":  # Alone, it would be refused for the lack of its metric.
            Options(**{name: value})
        return {name: value}


def _check_option(name: str, value: Any) -> None:
    if name in _Description.model_fields:
        raise InputError(_MISPLACED)
    if name != "refs" and name not in _OPTIONS:
        choices = (key for key in ("refs", *_OPTIONS) if key not in ("by", "ner_python"))
        raise InputError(f"is not an option of eval. Choose from {', '.join(choices)}.")
    if name in ("shared_ids", "allow_missing", "clean", "verbatim"):
        expected, is_right = "true or false", isinstance(value, bool)
    elif name in ("sample", "resamples", "seed"):
        expected, is_right = "a whole number", type(value) is int
    elif name in ("refs", "metrics", "own_scores", "entity_types"):
        expected, is_right = "a text or a list of texts", _is_texts(value)
    else:
        expected, is_right = "a text", isinstance(value, str)
    if not is_right:
        raise InputError(f"must be {expected}, not {quoted(value)}.")
    # A file that came with someone else's paper must not be able to run code.
    if name == "ner_python" or (name == "metrics" and ":" in "".join(listed(value))):
        flag = "--" + name.replace("_", "-")
        raise InputError(f"names code to run, which only the command line may. Pass {flag}.")


def _system_in(file: str, name: str, place: str) -> Entry:
    """A saved comparison holds several, and the row's name chooses one."""
    entries = entries_in(file)
    for entry in entries:
        if len(entries) == 1 or entry.row.name == name:
            return entry
    held = ", ".join(quoted(entry.row.name) for entry in entries)
    raise _fault(place, "name", f"must be one of the systems in {file}: {held}.")
