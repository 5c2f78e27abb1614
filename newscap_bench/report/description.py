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
_PATHS = ("refs", "ids", "images")


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _true_or_list(value: object) -> object:
    if isinstance(value, bool):
        return value
    names = _as_list(value)
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError("must be true, false or a list of names")
    return names


def _name_or_false(value: object) -> object:
    if not isinstance(value, str | bool):
        raise ValueError("must be a row's name, or false")
    return value


_Text = Annotated[str, Field(min_length=1)]
_Texts = Annotated[list[_Text], BeforeValidator(_as_list)]
_AllOrSome = Annotated[bool | list[str], BeforeValidator(_true_or_list)]
_Decimals = Annotated[int, Field(ge=0, le=6)]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, str_strip_whitespace=True)


class _Column(_Keys):
    score: _Text
    heading: _Text | None = None
    decimals: _Decimals | None = None


class _Row(_Keys):
    name: _Text
    files: Any
    group: str = ""
    ticks: _Texts = []


class _Files(_Keys):
    files: Annotated[_Texts, Field(min_length=1)]


class _FilesByDataset(_Keys):
    files: Annotated[dict[str, Annotated[_Texts, Field(min_length=1)]], Field(min_length=1)]


class _Description(_Keys):
    caption: _Text | None = None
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
    caption_latex: _Text | None = None
    latex: dict[str, _Text] = {}
    scoring: dict[str, Any] = {}
    datasets: dict[str, dict[str, Any]] = {}
    rows: Annotated[list[dict[str, Any]], Field(min_length=1)]


def described(path: str, flags: Mapping[str, Any]) -> tuple[Request, list[Path]]:
    """The table, and every file that it reads. `flags` are scoring options that overrule it."""
    return _Reader(path, flags).read()


class _Reader:
    def __init__(self, path: str, flags: Mapping[str, Any]) -> None:
        self._path, self._flags = path, flags
        self._folder = Path(path).parent
        self._inputs: list[Path] = []
        try:
            document = tomllib.loads("\n".join(line.rstrip("\r\n") for line in read_lines(path)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            hint = " Put a text that holds backslashes in 'single quotes'."
            raise InputError(
                f"{path}: not valid TOML: {error}.{hint if chr(92) in str(error) else ''}"
            ) from None
        self._keys = validated(_Description, document, path)
        self._unused_latex = dict(self._keys.latex)

    def read(self) -> tuple[Request, list[Path]]:
        keys = self._keys
        entries, rows = self._rows()
        layout = self._layout(rows)
        headings = [self._text(heading) for heading in keys.datasets] or [None]
        entries.sort(key=lambda entry: headings.index(entry.heading))
        options = {heading: self._options(heading) for heading in headings}
        for heading in headings:
            self._check_dataset(heading, [entry for entry in entries if entry.heading == heading])
        for text in self._unused_latex:
            raise self._fault(
                "latex",
                f"{quoted(text)} is not a name, group, tick, heading or dataset in this file.",
            )
        baseline = next(iter(rows)) if keys.baseline is True else keys.baseline
        request = Request(entries, options, layout, self._quoting(), baseline, self._path)
        return request, self._inputs

    def _fault(self, key: str, cause: str, place: str | None = None) -> InputError:
        return InputError(f"{place or self._path}: {quoted(key)}: {cause}")

    def _text(self, text: str) -> str:
        """With the LaTeX that the file gives for it, if any."""
        self._unused_latex.pop(text, None)
        return WithLatex(text, self._keys.latex[text]) if text in self._keys.latex else text

    def _file(self, name: str) -> str:
        """Paths start from the folder of the TOML file, wherever the command is run."""
        self._inputs.append(self._folder / Path(name).expanduser())
        return str(self._inputs[-1])

    def _rows(self) -> tuple[list[Entry], dict[str, RowChoice]]:
        entries: list[Entry] = []
        rows: dict[str, RowChoice] = {}
        for number, given in enumerate(self._keys.rows, 1):
            place = f"{self._path}, row {number}"
            for key in given.keys() & _Description.model_fields.keys() - _Row.model_fields.keys():
                raise self._fault(key, "is a key of the table. Move it above any [header].", place)
            row = validated(_Row, given, place)
            if row.name in rows:
                raise self._fault(
                    "name", f"{quoted(row.name)} is taken. List all its runs under 'files'.", place
                )
            for tick in row.ticks:
                if tick not in self._keys.ticks:
                    raise self._fault(
                        "ticks",
                        f"{quoted(tick)} is not among the 'ticks' at the file's top.",
                        place,
                    )
            name = self._text(row.name)
            rows[name] = RowChoice(self._text(row.group), row.ticks)
            for heading, patterns in self._patterns(row.files, place).items():
                for file in self._matches(patterns, place):
                    entry = self._system_in(file, row.name, place).named(name)
                    entries.append(replace(entry, heading=heading and self._text(heading)))
        return entries, rows

    def _patterns(self, files: object, place: str) -> Mapping[str | None, Sequence[str]]:
        """By dataset."""
        datasets = list(self._keys.datasets)
        if not isinstance(files, dict):
            if datasets[1:]:
                cause = f'name the dataset of each, as in files.{datasets[0]} = "preds.jsonl".'
                raise self._fault("files", cause, place)
            return {
                datasets[0] if datasets else None: validated(_Files, {"files": files}, place).files
            }
        by_dataset = validated(_FilesByDataset, {"files": files}, place).files
        for name in by_dataset:
            if name not in datasets:
                raise self._fault(f"files.{name}", f"there is no [datasets.{name}].", place)
        return {name: patterns for name, patterns in by_dataset.items()}  # noqa: C416

    def _matches(self, patterns: Sequence[str], place: str) -> list[str]:
        """Each file once, in the order of their names."""
        found: dict[Path, str] = {}
        for pattern in patterns:
            names = [pattern]
            if not (self._folder / Path(pattern).expanduser()).exists():
                wanted = str(Path(pattern).expanduser())
                names = sorted(glob.glob(wanted, root_dir=self._folder, recursive=True))  # noqa: PTH207
            if not names:
                raise self._fault("files", f"no file matches {self._folder / pattern}.", place)
            for file in map(self._file, names):
                found.setdefault(Path(file).resolve(), file)
        return list(found.values())

    def _system_in(self, file: str, name: str, place: str) -> Entry:
        entries = entries_in(file)
        if len(entries) == 1:
            return entries[0]
        for entry in entries:
            if entry.row.name == name:
                return entry
        held = ", ".join(quoted(entry.row.name) for entry in entries)
        raise self._fault("name", f"must be one of the systems in {file}: {held}.", place)

    def _check_dataset(self, heading: str | None, entries: Sequence[Entry]) -> None:
        if not entries:
            raise self._fault(f"datasets.{heading}", "no row has files for it.")
        baseline, names = self._keys.baseline, dict.fromkeys(entry.row.name for entry in entries)
        if isinstance(baseline, str) and baseline not in names:
            where = f" with files for {heading}" if heading else ""
            choices = ", ".join(map(quoted, names))
            raise self._fault("baseline", f"{quoted(baseline)} is not a row{where}: {choices}.")

    def _layout(self, rows: Mapping[str, RowChoice]) -> Layout:
        keys, columns = self._keys, []
        for number, given in enumerate(keys.columns, 1):
            fields = {"score": given} if isinstance(given, str) else given
            column = validated(_Column, fields, f"{self._path}, column {number}")
            heading = column.heading and self._text(column.heading)
            columns.append(ColumnChoice(column.score, heading, column.decimals))
        if keys.differences and keys.baseline is False:
            raise self._fault("differences", "they need a baseline, and 'baseline' is false.")
        caption = keys.caption
        if keys.caption_latex:
            caption = WithLatex(caption or keys.caption_latex, keys.caption_latex)
        by = self._flags.get("by", keys.by)
        try:
            fields_shown = [grouping.field for grouping in Options(by=by).groupings]
        except InputError as error:
            raise self._fault("by", str(error)) from None
        return Layout(
            columns=columns,
            decimals=keys.decimals,
            intervals=keys.intervals,
            differences=keys.differences,
            rows=rows,
            ticks=list(map(self._text, keys.ticks)),
            by=None if by is None else fields_shown,
            across=None if keys.breakdown is None else keys.breakdown == "across",
            caption=caption,
            label=keys.label,
            text_width=keys.text_width,
        )

    def _quoting(self) -> Quoting:
        wanted, own_file = self._keys.published, self._keys.published_rows
        known = [row.system or "" for corpus in DATASET_TITLES for row in published_rows(corpus)]
        for name in () if isinstance(wanted, bool) else wanted:
            if name not in known:
                choices = "; ".join(dict.fromkeys(known))
                raise self._fault(
                    "published", f"we quote no {quoted(name)}. Choose from {choices}."
                )
        encoding = self._flags.get("encoding") or self._keys.scoring.get("encoding")
        return Quoting(
            with_published=bool(wanted),
            own_rows=users_rows(self._file(own_file), encoding) if own_file else (),
            systems=None if isinstance(wanted, bool) else wanted,
        )

    def _options(self, heading: str | None) -> dict[str, Any]:
        """A Scorer's keywords for one dataset."""
        tables = {"scoring": self._keys.scoring}
        if heading:
            tables[f"datasets.{heading}"] = self._keys.datasets[heading]
        options: dict[str, Any] = {"by": self._keys.by}
        for table, given in tables.items():
            for key, value in given.items():
                try:
                    options |= self._option(key.replace("-", "_"), value)
                except InputError as error:
                    raise self._fault(f"{table}.{key}", str(error)) from None
        return options | dict(self._flags)

    def _option(self, name: str, value: Any) -> dict[str, Any]:
        if name in _Description.model_fields:
            raise InputError("is a key of the table. Move it above any [header].")
        if name != "refs" and name not in _OPTIONS:
            choices = ", ".join(
                key for key in ("refs", *_OPTIONS) if key not in ("by", "ner_python")
            )
            raise InputError(f"is not an option of eval. Choose from {choices}.")
        _check_type(name, value)
        # A file that came with someone else's paper must not be able to run code.
        if name == "ner_python" or (name == "metrics" and ":" in "".join(listed(value))):
            flag = name.replace("_", "-")
            raise InputError(f"names code to run, which only the command line may. Pass --{flag}.")
        if name in _PATHS:
            files = [self._file(file) for file in ([value] if isinstance(value, str) else value)]
            for file in files:
                if not Path(file).exists():
                    raise InputError(f"{file} does not exist.")
            value = list(map(Path, files)) if files[1:] else files[0]
        if name == "refs":
            return {"references": value}
        if name != "clip_model":  # Alone, it would be refused for the lack of its metric.
            Options(**{name: value})
        return {name: value}


def _check_type(name: str, value: object) -> None:
    if name in ("shared_ids", "allow_missing", "clean", "verbatim"):
        expected, is_right = "true or false", isinstance(value, bool)
    elif name in ("sample", "resamples", "seed"):
        expected, is_right = "a whole number", type(value) is int
    elif name in ("refs", "prediction_field", "metrics", "own_scores", "entity_types"):
        texts = value if isinstance(value, list) and value else [value]
        expected, is_right = "a text or a list of texts", all(isinstance(t, str) for t in texts)
    else:
        expected, is_right = "a text", isinstance(value, str)
    if not is_right:
        raise InputError(f"must be {expected}, not {quoted(value)}.")
