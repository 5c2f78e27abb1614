"""Which reference belongs to which prediction. docs/input.md has the rules."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.records import keys, order
from newscap_bench.records.fields import IMAGE, Reading, file_stem
from newscap_bench.records.keys import REFERENCE_TEXT, Key
from newscap_bench.records.order import Groups
from newscap_bench.records.resemblance import check_prompts, fits_better_in_order
from newscap_bench.records.source import Source, padding_note, same_sample, with_fields

BY_ORDER = "order"
_IN_ORDER = "--pair-by order"


@dataclass
class Pairing:
    by: str
    partners: Groups
    """By the row of each prediction that counts, the rows of its references."""
    key: Key | None = None
    uncertain: list[Collection[int]] = field(default_factory=list)
    """Samples with the same reference, of which nothing tells which was meant."""

    @property
    def keeps_order(self) -> bool:
        firsts = [rows[0] for _, rows in sorted(self.partners.items())]
        return firsts == sorted(firsts)


def pair(
    ours: Source, theirs: Source, reading: Reading, notes: list[str], part: Collection[int] = ()
) -> Pairing:
    """`part` are the rows that the predictions stand for, if they have no key and are too few."""
    shared = _shared_keys(ours, theirs)
    chosen = bool(reading.pair_by or ours.chosen or theirs.chosen)
    candidates = _chosen_keys(ours, theirs) if chosen else shared
    key = next((key for key in candidates if _can_pair(key, ours, theirs)), None)
    if key and not reading.pair_by:
        pairing = _by_key(key, ours, theirs, notes, part)
    else:
        if not reading.pair_by:
            _check_order_may_pair(candidates, ours, theirs)
        label, partners = order.by_order(ours, theirs, bool(reading.pair_by), notes, part)
        pairing = Pairing(label or BY_ORDER, partners)
    by_line = pairing.key is None or keys.are_line_numbers(pairing.key.ours)
    if by_line:
        shared += _keys_of_other_names(ours, theirs)

    # The user's choice settles a contradiction, but they should still hear of it.
    by_order_alone = pairing.key is None and theirs.is_dataset
    doubt = _contradiction(pairing, shared, ours, theirs)
    doubt = doubt or check_prompts(ours, theirs, pairing.partners, by_order_alone)
    if doubt and chosen:
        notes.append(f"By {pairing.by}, as asked, {doubt}")
    elif doubt:
        fields = [
            key.field for key in (pairing.key, *shared) if key and key.field and key.finds_all
        ]
        flags = [f"--id-field {shlex.quote(name)}" for name in dict.fromkeys(fields)]
        raise InputError(
            f"By {pairing.by}, {doubt} Correct the files, or choose what pairs them with "
            f"{' or '.join([*flags[:4], _IN_ORDER])}"
        )
    elif not pairing.keeps_order and fits_better_in_order(ours, theirs, pairing.partners):
        finding = (
            f"{ours.name} and {theirs.name} are paired by {pairing.by}, but the captions fit far "
            "better in the order in which the rows stand."
        )
        if not chosen:
            raise InputError(f"{finding} Choose with {_IN_ORDER}, or name the id with --id-field.")
        notes.append(finding)
    if by_line and not chosen and (sign := _sign_of_two_splits(pairing, ours, theirs)):
        flag = f"--id-field {pairing.key.field}" if pairing.key else _IN_ORDER
        raise InputError(
            f"{ours.name} and {theirs.name} only number their rows, and {sign}. If they are of the "
            f"same split all the same, pass {flag}"
        )
    return pairing


def _shared_keys(ours: Source, theirs: Source) -> list[Key]:
    """All the keys that must agree, the surest first."""
    like = keys.like_keys(ours, theirs)
    leading = next((key for key in like if _can_pair(key, ours, theirs)), None)
    like_ids = [name for name in ours.ids if name in theirs.ids]
    like_ids = [name for name in like_ids if any(key.ours is ours.column(name) for key in like)]
    names = keys.key_between(ours, IMAGE, theirs, IMAGE, folders=False)
    folders_differ = names.found > keys.key_between(ours, IMAGE, theirs, IMAGE).found

    unlike = []
    for our_name, their_name, key in keys.unlike_keys(ours, theirs):
        is_image = IMAGE in (our_name, their_name)
        only_counts = our_name == "id" and len(ours.ids) > 1 and keys.counts_rows(key.ours)
        if not key.finds_all or only_counts or (is_image and folders_differ):
            continue
        # Beside a like key, an unlike one may agree by chance, as row numbers and 3.jpg do.
        if is_image or our_name in like_ids:
            binds = False
        elif like_ids:  # A running `id` beside `image_id` may be the sample's, or only the row's.
            binds = all(keys.counts_rows(ours.column(name)) for name in like_ids)
        else:
            binds = not keys.are_line_numbers(key.ours)
        if leading is None or binds or _agree(key, leading):
            unlike.append(key)
    shared = sorted([*like, *unlike], key=lambda key: key.label == REFERENCE_TEXT)
    if folders_differ:  # The names alone cannot pair, but they can still contradict.
        shared.append(Key(names.label, names.field, names.ours, [None] * len(theirs), names.rows))
    return shared


def _chosen_keys(ours: Source, theirs: Source) -> list[Key]:
    """Under --id-field, a file that lacks the field keeps its own ids."""
    candidates = [
        keys.key_between(ours, our_name, theirs, their_name, folders)
        for folders, our_name, their_name in product(
            (True, False),
            [ours.chosen] if ours.chosen else [*ours.ids, IMAGE],
            [theirs.chosen] if theirs.chosen else [*theirs.ids, IMAGE],
        )
    ]
    if ours.chosen == IMAGE or theirs.chosen == IMAGE:
        candidates.sort(key=lambda key: " and " in key.label)
    return sorted((key for key in candidates if key.found), key=lambda key: -key.found)


def _keys_of_other_names(ours: Source, theirs: Source) -> Iterable[Key]:
    """Any two fields with the same distinct values must agree with an order or line numbers."""

    def distinct(source: Source) -> list[str]:
        columns = {name: source.column(name) for name in source.key_names}
        return [
            name
            for name, values in columns.items()
            if len(set(values)) == len(values) and not keys.are_line_numbers(values)
        ]

    for our_name, their_name in product(distinct(ours), distinct(theirs)):
        key = keys.key_between(ours, our_name, theirs, their_name, as_names=True)
        if key.finds_all:
            yield key


def _sign_of_two_splits(pairing: Pairing, ours: Source, theirs: Source) -> str | None:
    """Where ids and images' names only count the rows, a `split` field or the folders may tell."""
    for prediction, rows in pairing.partners.items():
        here, there = ours.column("split")[prediction], theirs.column("split")[rows[0]]
        if here and there and here.casefold() != there.casefold():
            return f"their 'split' differs: {quoted(here)} here, {quoted(there)} there"
    paths = [path for path in ours.column(IMAGE) if path]
    if not any(theirs.column(IMAGE)) or not keys.are_line_numbers(map(file_stem, paths)):
        return None
    if keys.key_between(ours, IMAGE, theirs, IMAGE).found:
        return None
    here, there = quoted(paths[0], 100), quoted(theirs.column(IMAGE)[0], 100)
    return f"their images are in other folders: {here} here, {there} there"


def _agree(one: Key, other: Key) -> bool:
    return not any(a.isdisjoint(b) for a, b in zip(one.rows, other.rows, strict=True))


def _can_pair(key: Key, ours: Source, theirs: Source) -> bool:
    """Whether it tells all the samples apart. Several rows of references may be one sample."""
    if key.label == REFERENCE_TEXT:
        return key.finds_all
    if not all(key.ours) or (not key.is_name and not key.finds_all):
        return False
    may_repeat = key.is_name and not theirs.is_dataset
    first_claims: dict[int, int] = {}
    for prediction, rows in enumerate(key.rows):
        if not rows:
            continue
        values = {key.theirs[row] for row in rows}
        if None in values or len(values) > 1 or (len(rows) > 1 and not may_repeat):
            return False
        first = first_claims.setdefault(min(rows), prediction)
        if first != prediction and not same_sample(ours.records[first], ours.records[prediction]):
            return False
    return True


def _by_key(
    key: Key, ours: Source, theirs: Source, notes: list[str], part: Collection[int]
) -> Pairing:
    if not key.finds_all:
        raise _unpaired(key, ours, theirs)
    pairing = Pairing(key.label, {}, key)
    claims: dict[int, int] = {}
    waiting: dict[int, list[int]] = {}
    repeats = []
    # Where references differ only in spelling, an exact quotation chooses first.
    for prediction in sorted(range(len(ours)), key=lambda n: len(key.rows[n])):
        rows, record = key.rows[prediction], ours.records[prediction]
        if id(rows) not in waiting:
            waiting[id(rows)] = sorted(rows, key=lambda row: (row in part, -row))
            if key.label == REFERENCE_TEXT and len(rows) > 1:
                pairing.uncertain.append(rows)
        free = waiting[id(rows)]
        while free and free[-1] in claims:
            free.pop()
        if free:
            taken = [free[-1]] if key.label == REFERENCE_TEXT else sorted(rows)
            pairing.partners[prediction] = taken
            claims |= dict.fromkeys(taken, prediction)
        elif any(same_sample(ours.records[claims[row]], record) for row in rows):
            repeats.append(record)
        else:
            raise InputError(
                f"{record.place}: no id, and {theirs.name} has no unused sample with the reference "
                f"{quoted(key.ours[prediction])}. Keep one prediction for each sample."
            )
    if repeats:
        notes.append(padding_note(ours.name, repeats))
    pairing.partners = dict(sorted(pairing.partners.items()))
    return pairing


def _check_order_may_pair(shared: Sequence[Key], ours: Source, theirs: Source) -> None:
    """Order is the last resort, for files of which one has nothing else to go by."""
    text = keys.reference_text(ours, theirs)
    if theirs.is_dataset and all(text.ours) and not ours.ids and not text.finds_all:
        record = next(r for r, rows in zip(ours.records, text.rows, strict=True) if not rows)
        raise InputError(
            f"{record.place}: no id, and {theirs.name} has no sample with the reference "
            f"{quoted(record.references[0])} ({len(ours) - text.found:,} of {len(ours):,} rows are "
            "like this). Name the right dataset and split, or leave them out to score against the "
            "file's own references."
        )
    prompts = {record.prompt for record in ours.records}
    prompts_confirm = theirs.is_dataset and len(prompts) > 1 and None not in prompts
    if not (ours.names_samples and theirs.names_samples) or (prompts_confirm and not ours.id_field):
        return
    # No key pairs them, and the nearest to doing so shows why.
    pairs = product([*ours.ids, IMAGE], [*theirs.ids, IMAGE])
    tried = [keys.key_between(ours, one, theirs, other) for one, other in pairs]
    tried = [key for key in tried if any(key.ours) and any(key.theirs) and not key.finds_all]
    tried = [key for key in shared if key.is_name] + tried
    if not tried:
        raise with_fields(f"{ours.name} and {theirs.name} share no id.", ours, theirs)
    raise _unpaired(max(tried, key=lambda key: key.found), ours, theirs)


def _unpaired(key: Key, ours: Source, theirs: Source) -> InputError:
    """Why this key does not give each prediction one sample."""
    unknown = dict.fromkeys(v for v, rows in zip(key.ours, key.rows, strict=True) if not rows)
    if None in unknown:
        place = ours.records[key.ours.index(None)].place
        cause = f"{place}: no id under {key.label}, so it cannot be paired with {theirs.name}."
    elif unknown:
        found = set().union(*{id(rows): rows for rows in key.rows}.values())
        others = (value for row, value in enumerate(key.theirs) if row not in found)
        cause = (
            f"{ours.name}: {counted(len(unknown), 'unknown id')} ({first_few(unknown)}) under "
            f"{key.label}, not in {theirs.name}. Both must be of the same split, and "
            f"spell their ids and folders alike: {quoted(next(iter(unknown)), 100)} here, "
            f"{quoted(next(others, key.theirs[0]), 100)} there."
        )
    else:
        claims: dict[int, list[str | None]] = {}
        for value, rows in zip(key.ours, key.rows, strict=True):
            claims.setdefault(min(rows), []).append(value)
        repeated = [values[0] for values in claims.values() if len(values) > 1]
        cause = (
            f"{ours.name}: {counted(len(repeated), 'id')} repeated: {first_few(repeated)}, in rows "
            f"that differ. Keep one prediction for each sample. The id is {key.label}."
            if repeated
            else f"{ours.name}: {key.label} fits several samples of {theirs.name}."
        )
    remedy = f"If the rows stand in the same order, and nothing else pairs them, pass {_IN_ORDER}."
    return with_fields(f"{cause} {remedy}", ours, theirs)


def _contradiction(
    pairing: Pairing, shared: Sequence[Key], ours: Source, theirs: Source
) -> str | None:
    for key in shared:
        for prediction, partners in pairing.partners.items():
            if key.contradicts(prediction, partners):
                rows = key.rows[prediction]
                meant = theirs.records[min(rows)].place if rows else f"no row of {theirs.name}"
                return (
                    f"{ours.records[prediction].place} meets {theirs.records[partners[0]].place}, "
                    f"while by {key.label} ({quoted(key.ours[prediction])}) it belongs to {meant}."
                )
    return None
