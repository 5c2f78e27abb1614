"""Deciding what each field of a row means, and reading the row accordingly."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from newscap_bench.errors import InputError, first_few
from newscap_bench.records import values as checks
from newscap_bench.records.fields import (
    ABSENT,
    IMAGE,
    OUTPUT_NAME,
    PER_SAMPLE_FIELDS,
    Reading,
    Row,
    Side,
    file_stem,
    is_named_like_an_id,
    named_field,
    plain_name,
    role_of,
    value_at,
)
from newscap_bench.records.record import Record
from newscap_bench.records.toolchains import FAILED, NO_TOOLCHAIN, Toolchain, find_toolchain
from newscap_bench.records.values import FieldError, is_null, parse_id


class Fact(NamedTuple):
    """Something besides its captions that a row may say of a sample."""

    attribute: str
    roles: str
    parse: Callable[[Any, str, str], Any]
    need: str | None = None
    """A value that cannot be read is refused only if a metric has this need."""


_FACTS = (
    Fact("has_face", "has_face", checks.parse_flag, "mentions"),
    Fact("article_id", "article_id", parse_id),
    Fact("article", "article context", checks.parse_article, "articles"),
    Fact("image", "image image_path", checks.parse_image, "images"),
    Fact("language", "language", checks.parse_text),
    Fact("synthetic", "synthetic", checks.parse_label),
    Fact("upper_bound", "upper_bound", checks.parse_label),
    Fact("truncated", "truncated", checks.parse_label),
    Fact("predicted_mentions", "predicted_mentions", checks.parse_mentions, "stored"),
    Fact("reference_mentions", "reference_mentions", checks.parse_mentions, "stored"),
    Fact("predicted_names", "predicted_names", checks.parse_names, "stored"),
    Fact("reference_names", "reference_names", checks.parse_names, "stored"),
)
# What a tool writes as the label of a row without an answer: at most, special tokens.
_NO_LABEL = re.compile(r"(\s|<[^<>]*>)*|None|\[\]")
_FRACTION = re.compile(r"-?\d*\.\d+(e-?\d+)?")
_LONGEST_KEY = 1_000


@dataclass
class Layout:
    """The meaning of one set of field names. Most files have a single layout."""

    reading: Reading
    toolchain: Toolchain
    predictions: list[str] = field(default_factory=list)
    """The first of these paths that a row has is its prediction."""
    references: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    chosen: str | None = None
    other_keys: list[Any] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)
    headline: str | None = None
    facts: list[tuple[str, Fact]] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """The path of each field that --by or --own-scores names."""
    literal: bool = False
    """Our own per-sample files hold captions as they were scored, so none is unpacked."""
    labels_optional: bool = False
    spellings: dict[str, str] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    """By field, so that each is said once."""

    def read(self, row: Row, place: str) -> Record:
        """A failed request gives a record without a prediction."""
        record = Record(place)
        self._identify(record, row)
        if self.predictions:
            self._read_prediction(record, row)
        if self.references:
            self._read_references(record, row)
        for name, fact in self.facts:
            try:
                setattr(record, fact.attribute, fact.parse(row[name], place, name))
            except InputError as error:
                self.pass_over(name, error, fact.need)
        if self.headline and isinstance(row[self.headline], str) and record.article:
            record.article = f"{row[self.headline]}\n\n{record.article}".lstrip()
        if self.reading.by_fields:
            values = {n: value_at(row, self.kept[n], place) for n in self.reading.by_fields}
            record.fields = {n: v for n, v in values.items() if v is not ABSENT and not is_null(v)}
        return record

    def _read_prediction(self, record: Record, row: Row) -> None:
        place, name = record.place, self.predictions[0]
        value = row[name] if name in row else _first(row, self.predictions, place)
        if self.toolchain.may_fail and (value is None or value is ABSENT):
            return
        if self.toolchain.thought and value_at(row, self.toolchain.thought, place) is True:
            return
        value = _present(value, name, place)
        prediction = checks.parse_prediction(value, place, self.reading.clean, self.literal)
        if prediction.startswith(FAILED):
            return
        record.prediction = prediction
        if row.get("skipped") and not prediction:
            self.notes.setdefault("skipped", f"`predict` skipped samples (first: {place}).")
        if self.prompts:
            record.prompt = _prompt(_first(row, self.prompts, place))
        if self.reading.own_scores:
            values = {n: value_at(row, self.kept[n], place) for n in self.reading.own_scores}
            scores = {
                n: checks.parse_score(v, place, n) for n, v in values.items() if v is not ABSENT
            }
            record.own_scores = {n: score for n, score in scores.items() if score is not None}

    def _read_references(self, record: Record, row: Row) -> None:
        place = record.place
        value = row.get(self.references[0], ABSENT)
        if value is ABSENT or len(self.references) > 1:
            values = [_present(value_at(row, n, place), n, place) for n in self.references]
            value = values[0] if len(values) == 1 else values
        if self.labels_optional and _is_no_label(value):
            return
        try:
            record.references = checks.parse_references(value, place, self.literal)
        except InputError as error:
            self.pass_over(self.references[0], error, "references")

    def _identify(self, record: Record, row: Row) -> None:
        place, keys = record.place, {}
        for name in self.ids:
            value = row[name] if name in row else value_at(row, name, place)
            try:
                key = None if value is ABSENT else parse_id(value, place, name)
            except InputError as error:
                self.pass_over(name, error, "keys")
                continue
            if key is not None:
                keys[plain_name(name)] = key
                if record.id is None and name != self.toolchain.row_number:
                    record.id = key
        for name in self.images:
            path = checks.path_in(value_at(row, name, place))
            if isinstance(path, str) and path.strip() and len(path) < _LONGEST_KEY:
                keys[IMAGE] = parse_id(path, place, name) or ""
                record.id = record.id or (path if self.chosen == IMAGE else file_stem(keys[IMAGE]))
                record.image = path if name in self.toolchain.image.split() else None
                break
        record.id = record.id or next(iter(keys.values()), None)
        for name in self.other_keys:
            self._add_keys(keys, str(name), row[name])
        record.keys = keys or None

    def _add_keys(self, keys: dict[str, str], path: str, value: Any) -> None:
        if isinstance(value, dict) and path.count(".") < 2:
            for name, item in value.items():
                self._add_keys(keys, f"{path}.{name}", item)
        elif type(value) in (int, float, str):
            text = str(value).strip()[:_LONGEST_KEY]
            if _FRACTION.fullmatch(text):  # A score is no key, but pandas writes 7 as 7.0.
                text, _, decimals = text.partition(".")
                if decimals.strip("0"):
                    return
            keys.setdefault(plain_name(path), text)
            self.spellings.setdefault(plain_name(path), path)

    def pass_over(self, name: str, error: InputError, need: str | None) -> None:
        """A field that nothing reads must not stop a score."""
        if need in self.reading.needs:
            raise error
        cause = str(error).partition(". ")[0].rstrip(".")
        self.notes.setdefault(name, f"{cause}. Such values are left out, as no metric needs them.")


def find_layout(row: Row, side: Side, reading: Reading, place: str) -> Layout:
    """The user's word counts first, then the usual names of fields, then a known tool's layout."""
    names = tuple(row)
    roles: dict[str | None, list[str]] = {}
    for name in names:
        roles.setdefault(role_of(name), []).append(name)
    tool = find_toolchain(names) or NO_TOOLCHAIN
    is_complete = "caption" in roles and {"reference", "numbered_reference"} & roles.keys()
    is_ours = "prediction" in roles or (is_complete and side == "predictions")
    if is_ours and tool.prediction not in ("", "prediction"):
        tool = NO_TOOLCHAIN
    layout = Layout(reading, tool, literal=PER_SAMPLE_FIELDS.issubset(names))
    _find_captions(layout, names, roles, side, place)
    if side == "predictions" and not reading.prediction_field:
        _check_no_other_output(layout, row, place)
    _find_keys(layout, names, roles)

    layout.prompts = _given(f"{tool.prompt} prompt", names)
    layout.headline = next(iter(roles.get("headline", ())), None)
    layout.kept = {n: named_field(n, names) or n for n in (*reading.by_fields, *reading.own_scores)}
    for fact in _FACTS:
        found = next(filter(None, map(roles.get, fact.roles.split())), [])
        found = [name for name in found if name not in (*layout.predictions, *layout.references)]
        if len(found) > 1:
            error = InputError(f"{_rivals(place, found, fact.attribute)} Keep only one of them.")
            layout.pass_over(found[0], error, fact.need)
        elif found and (fact.need != "stored" or "stored" in reading.needs):
            layout.facts.append((found[0], fact))
    split = Fact("split", "", checks.parse_text)
    layout.facts += [(name, split) for name in _given(tool.split, names)]
    return layout


def _find_captions(
    layout: Layout, names: tuple[Any, ...], roles: Mapping[Any, list[str]], side: Side, place: str
) -> None:
    reading, tool, predicts = layout.reading, layout.toolchain, side == "predictions"
    named_prediction = named_field(reading.prediction_field, names) if predicts else None
    named_reference = named_field(reading.reference_field, names)

    def only(role: str, meaning: str) -> list[str]:
        taken = (*layout.predictions, *[named_reference] * (role == "prediction"))
        found = [name for name in roles.get(role, ()) if name not in taken]
        if len(found) > 1:
            if meaning == "reference" and "references" not in reading.needs:
                return []
            raise FieldError(_rivals(place, found, meaning))
        return found

    if named_prediction:
        layout.predictions = [named_prediction]
    elif predicts and not reading.prediction_field:
        layout.predictions = (
            only("prediction", "prediction")
            or (tool.prediction.split() if tool.may_fail else _given(tool.prediction, names))
            or only("caption", "prediction")
        )
    if named_reference and named_reference not in layout.predictions:
        layout.references = [named_reference]
    elif predicts or not reading.reference_field:
        numbered = [n for n in roles.get("numbered_reference", ()) if n not in layout.predictions]
        usual = only("reference", "reference") + numbered
        labels = [] if usual else _given(tool.reference, names)[:1]
        layout.references = usual or labels or only("caption", "reference")
        layout.labels_optional = predicts and bool(labels)

    needed = predicts or "references" in reading.needs or reading.reference_field
    if needed and not (layout.predictions if predicts else layout.references):
        named = reading.prediction_field if predicts else reading.reference_field
        raise FieldError(
            f"{place}: no {repr(named) if named else side[:-1]} among the fields "
            f"{first_few(names, 20) or '(none)'}. Its usual name is "
            f"{'caption' if predicts else 'reference'!r}."
        )


def _check_no_other_output(layout: Layout, row: Row, place: str) -> None:
    """Some tools store the reference under `caption`, so another field may be the prediction."""
    name = layout.predictions[0]
    if role_of(name) != "caption" or not isinstance(caption := row[name], str):
        return
    for other, text in row.items():
        if other in (name, *layout.references) or not OUTPUT_NAME.fullmatch(str(other)):
            continue
        text = text[0] if isinstance(text, list) and text else text
        # A reply that holds the caption is what the caption was taken from.
        if not isinstance(text, str) or caption.strip() in text:
            continue
        if not layout.references and re.search(r"[^\W\d]{2} |[^\x00-\x7f]", text):
            raise FieldError(_rivals(place, [name, other], "prediction"))
        if layout.references:
            layout.notes[other] = f"{name!r} is scored. Otherwise pass --prediction-field {other}"


def _find_keys(layout: Layout, names: tuple[Any, ...], roles: Mapping[Any, list[str]]) -> None:
    tool = layout.toolchain
    layout.images = [
        n for role in ("image_path", "image", "file_name") for n in roles.get(role, ())
    ]
    layout.images += _given(tool.image, names)
    # The first names the sample in results and for --sample, so `image_id` stays before `id`.
    usual = sorted(roles.get("id", ()), key=lambda name: plain_name(name) == "id")
    ids = [*_given(f"{tool.ids} {tool.row_number}", names), *usual, *roles.get("other_id", ())]
    layout.ids = [name for name in dict.fromkeys(ids) if name not in tool.no_keys.split()]
    named = named_field(layout.reading.id_field, names)
    if named in layout.images:
        layout.chosen, layout.images, layout.ids = IMAGE, [named], []
    elif named:
        layout.chosen, layout.ids = plain_name(named), [named]
    layout.spellings = {plain_name(name): name for name in layout.ids}
    if layout.images:
        layout.spellings[IMAGE] = layout.images[0]
    if "keys" in layout.reading.needs or not layout.references:
        paths = (*layout.predictions, *layout.references, *layout.ids, *layout.images)
        taken = {*paths, *(str(path).split(".")[0] for path in layout.predictions)}
        taken |= {*tool.no_keys.split(), *roles.get("article", ()), *roles.get("has_face", ())}
        taken |= {*layout.reading.own_scores}
        layout.other_keys = [name for name in names if name not in taken]
    elif not layout.ids:  # These can still tell padding from samples that happen to be equal.
        layout.other_keys = [name for name in names if is_named_like_an_id(name)]


def _rivals(place: str, names: list[str], meaning: str) -> str:
    return f"{place}: {' and '.join(map(repr, names))} could each be the {meaning}."


def _given(paths: str, names: tuple[Any, ...]) -> list[str]:
    return [path for path in paths.split() if path.split(".")[0] in names]


def _first(row: Row, paths: list[str], place: str) -> Any:
    values = (value_at(row, path, place) for path in paths)
    return next((value for value in values if value is not ABSENT), ABSENT)


def _present(value: Any, path: str, place: str) -> Any:
    if value is ABSENT:
        raise FieldError(f"{place}: there is nothing at {path!r}.")
    return value


def _is_no_label(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_no_label, value))
    return bool(_NO_LABEL.fullmatch(value)) if isinstance(value, str) else is_null(value)


def _prompt(value: Any) -> str | None:
    """A text, or what the user last said in a chat. It is never refused."""
    for part in reversed(value) if isinstance(value, list) else ():
        if isinstance(part, Mapping) and (part.get("role") == "user" or part.get("text")):
            return _prompt(part.get("content", part.get("text")))
    return value if isinstance(value, str) else None
