"""All that can be known to fail before training begins, found at once and with its remedies."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from textwrap import indent
from typing import get_args

from newscap_bench.datasets import open_dataset
from newscap_bench.datasets.dataset import Dataset, Split
from newscap_bench.entities.recogniser import Recogniser
from newscap_bench.errors import InputError, NewscapError, counted, quoted
from reference_model.config import presets, usable
from reference_model.config.identity import needs_detection, with_absolute_folders
from reference_model.config.settings import REINITIALISED_CLIP, Settings
from reference_model.preflight import cost
from reference_model.preflight.job import Job
from reference_model.training import processes, runs

Problem = tuple[str, str]
"""The name of the row that has it, or "" for all of them; and the cause with its remedy."""

_SHOWN_IDS = 5


def refuse(problems: Sequence[Problem]) -> None:
    if listed := _listed(problems):
        heading = f"The checks found {counted(len(listed), 'problem')}, so nothing was trained."
        raise InputError("\n".join([heading, *listed]))


def tell_before_downloads(problems: Sequence[Problem], jobs: Sequence[Job]) -> None:
    """The backbones can take minutes to fetch, and what is known should not wait for them."""
    names = [name for job in jobs for kind, name in _models(job.settings).items() if kind != "ner"]
    if problems and not all(Path(name).is_dir() or _is_missing_folder(name) for name in names):
        ending = "Fetching the backbones to check them too. Ctrl-C stops here."
        processes.say_once("\n".join(["Found so far:", *_listed(problems), ending]))


def _listed(problems: Sequence[Problem]) -> list[str]:
    """Each problem once, after the rows that have it."""
    rows: dict[str, list[str]] = defaultdict(list)
    for label, message in dict.fromkeys(problems):
        rows[message] += filter(None, [label])
    lines = []
    for number, (message, labels) in enumerate(rows.items(), start=1):
        whose = f"{', '.join(labels)}: " if labels else ""
        lines.append(f"{number}. {whose}{indent(message, '   ').strip()}")
    return lines


def without_torch(jobs: Sequence[Job]) -> list[Problem]:
    """The data, the backbones' folders and the disk. Nothing is downloaded."""
    problems = []
    for job in jobs:
        messages = sample_problems(job.training_settings, job.splits_to_read)
        messages += [*_data_problems(job), *_folder_problems(job)]
        problems += [(job.label, message) for message in messages]
    return problems + [("", message) for message in cost.disk_problems(jobs)]


def with_torch(jobs: Sequence[Job], device: str) -> list[Problem]:
    """Load every model once, downloading it if need be, and look at the device."""
    if missing := failure_of(processes.require_model_extra):
        return [("", message) for message in missing]
    load = _Loads()
    problems = []
    for job in jobs:
        failures = [*load.backbones(job), *load.recogniser(job)]
        failures += failure_of(partial(processes.start, device, job.settings.precision))
        if job.has_begun:
            failures += failure_of(partial(runs.require_sound, job.folder))
        problems += [(job.label, message) for message in failures]
    return problems


def warnings(jobs: Sequence[Job]) -> Iterator[str]:
    """What a user should know before days of training, though it stops nothing."""
    if any(job.settings.clip_seed is not None for job in jobs):
        yield f"note: {REINITIALISED_CLIP}"
    new = [job for job in jobs if job.can_exist and not job.has_begun and not job.chosen_folder]
    for run in runs.begun_runs() if new else ():
        for job in new:
            # Nobody chooses these two, so a run that differs in them is still the same one.
            unasked = {"analyse_paragraphs": True, "same_samples": run.settings.same_samples}
            had, wanted = (s.replace(**unasked) for s in (run.settings, job.settings))
            is_same = had.training() == with_absolute_folders(wanted).training()
            if not is_same or run.dataset != job.dataset:
                continue
            if runs.default_folder(wanted, job.dataset) != run.folder:
                yield (
                    f"warning: {job.label} starts anew. The run {run.id} has its settings, but "
                    f"{job.dataset} or a backbone has changed since. To keep that run, undo "
                    "the change, or give its captions to `reproduce --predictions`."
                )


def failure_of(attempt: Callable[[], object]) -> list[str]:
    """The message of the error that it raises, if it does."""
    try:
        attempt()
    except NewscapError as error:
        return [str(error)]
    return []


def sample_problems(settings: Settings, splits: Sequence[Split]) -> list[str]:
    """One message for the images, one for the articles and one for the faces."""
    messages = []
    for part in get_args(usable.Part):
        messages += problems_with(part, settings, splits)
    return messages or [
        f"Every sample of {split} lacks its image, article or faces. Repair the dataset."
        for split in splits
        if not len(usable.select(split, settings).samples)
    ]


def problems_with(part: usable.Part, settings: Settings, splits: Sequence[Split]) -> list[str]:
    faults = [(split, _faults(split, part, settings)) for split in splits]
    faults = [(split, reasons) for split, reasons in faults if reasons]
    return [_described(part, faults)] if faults else []


def _faults(split: Split, part: usable.Part, settings: Settings) -> usable.Reasons:
    """The samples that lack this part, if that stops the work."""
    is_read = part in usable.parts_read(split, settings)
    reasons = usable.lacking(split, part) if is_read or settings.same_samples else {}
    if len(reasons) == len(split):
        return reasons if is_read else {}
    # The real corpora have some unusable images, which the papers left out. Many
    # more than that mean an archive that was not unpacked to its end.
    is_usual = part == "image" and len(reasons) <= min(len(split) / 2, max(len(split) / 10, 100))
    return {} if settings.skip_unusable or (is_usual and settings.same_samples) else reasons


def _described(part: usable.Part, faults: Sequence[tuple[Split, usable.Reasons]]) -> str:
    dataset = faults[0][0].dataset
    counts = ", ".join(
        f"{len(found):,} of {len(split):,} in {split.name}" for split, found in faults
    )
    lines = [f"{dataset.name} has samples whose {part} cannot be used: {counts}."]
    if part == "image" and all(s.summary.missing_images == len(s) for s in dataset.splits):
        return "\n".join([*lines, _no_images(dataset)])
    shown = max(_SHOWN_IDS // len(faults), 2)
    for _, found in faults:
        lines += [f"  id {quoted(key)}: {why}." for key, why in islice(found.items(), shown)]
    remedy = {
        "image": "Repair or restore the files and import the dataset again, with --images FOLDER "
        "if they lie elsewhere.",
        "article": "Repair them and import the dataset again.",
        "faces": f"Find the faces with `newscap-bench data faces {dataset.name}`.",
    }[part]
    if all(len(found) < len(split) for split, found in faults):
        remedy += " To go on without these samples, add --skip-unusable."
    return "\n".join([*lines, remedy])


def _no_images(dataset: Dataset) -> str:
    tried = dataset.manifest.origin.options.get("images_tried")
    return (
        f"The import found no image files{' in ' + ', '.join(tried) if tried else ''}.\n"
        "Repeat your `newscap-bench data import` command once they are there, or with --images "
        "FOLDER. Runs that read no images are kept."
    )


def _data_problems(job: Job) -> Iterator[str]:
    """Data that does not fit the settings, a missing face model, or a folder with another run."""
    from reference_model.features.faces import weights_folder

    if not job.has_data:
        return
    settings, dataset = with_absolute_folders(job.training_settings), open_dataset(job.dataset)
    yield from failure_of(partial(runs.require_trainable, settings, dataset))
    if settings.names != "off" and needs_detection(dataset):
        yield from failure_of(weights_folder)
    if job.can_exist:
        yield from failure_of(partial(runs.begun_run, job.folder, settings, dataset))


def _folder_problems(job: Job) -> Iterator[str]:
    for setting, name in _models(job.settings).items():
        if _is_missing_folder(name) and name not in _yet_to_pretrain(job.settings):
            yield f"There is no folder {name}. Name another with --set {setting}=..."


def _models(settings: Settings) -> dict[str, str]:
    named = with_absolute_folders(settings).training()
    return {
        setting: named[setting] for setting in ("bart", "image_encoder", "ner") if setting in named
    }


def _is_missing_folder(name: str) -> bool:
    """No name on the hub starts like a path."""
    return (name.startswith((".", "~")) or Path(name).is_absolute()) and not Path(name).is_dir()


def _yet_to_pretrain(settings: Settings) -> list[str]:
    return [str(backbone.folder) for backbone in presets.missing_backbones(settings)]


class _Loads:
    """Tries each model once, however many rows use it."""

    def __init__(self) -> None:
        self._failures: dict[object, list[str]] = {}

    def backbones(self, job: Job) -> list[str]:
        import torch

        from reference_model.features.reader import load_image_encoder
        from reference_model.modeling import authors
        from reference_model.modeling.backbones import Tokeniser, load_bart, load_config

        settings, failures = with_absolute_folders(job.settings), []
        # A run that only has captions left to write carries its own BART.
        if not job.is_trained and not _is_missing_folder(settings.bart):
            failures += self._once(
                ("bart", settings.bart), lambda: (Tokeniser.load(settings), load_bart(settings))
            ) or failure_of(lambda: load_config(settings.bart, settings))

        def load_encoder() -> None:
            encoder = load_image_encoder(settings, torch.device("cpu"))
            if settings.clip_seed is not None:
                authors.reinitialise(encoder.image_tower, settings.clip_seed)

        if settings.uses_images and not _is_missing_folder(settings.image_encoder):
            uses = (settings.retrieval, settings.clip_seed is None)
            failures += self._once(("image", settings.image_encoder, uses), load_encoder)
        return failures

    def recogniser(self, job: Job) -> list[str]:
        settings = with_absolute_folders(job.settings)
        if _is_missing_folder(settings.ner) or not (settings.retrieval or _lacks_mentions(job)):
            return []

        def analyse() -> None:
            recogniser = Recogniser(settings.ner, cache=False)
            (recogniser.sentences if settings.retrieval else recogniser.mentions)(["It works."])

        failures = self._once(("ner", settings.ner, settings.retrieval), analyse)
        return [message.replace("--ner", "--set ner") for message in failures]  # eval's option

    def _once(self, key: object, attempt: Callable[[], object]) -> list[str]:
        if key not in self._failures:
            self._failures[key] = failure_of(attempt)
        return self._failures[key]


def _lacks_mentions(job: Job) -> bool:
    """Whether names must be recognised. A source stores them for all its samples or for none."""
    firsts = (next(s.rows("article_mentions", "reference_mentions")) for s in job.splits_to_read)
    return job.settings.names != "off" and any(None in first for first in firsts)
