"""Running any Captioner over a split: order, resuming, progress, failures and the output file."""

import json
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Protocol

from newscap_bench.captioners.captioner import (
    TRIAL_SAMPLES,
    Caption,
    Captioner,
    CaptionFailure,
    CaptionInput,
    Outcome,
)
from newscap_bench.captioners.journal import Journal, Line, json_lines
from newscap_bench.captioners.labels import shareable
from newscap_bench.captioners.languages import foreign_language
from newscap_bench.datasets.changes import check_images, imported_image_hashes
from newscap_bench.datasets.dataset import Split
from newscap_bench.datasets.hashes import image_hash
from newscap_bench.errors import InputError, counted, quoted
from newscap_bench.system.outputs import Kind, other_fields
from newscap_bench.system.progress import progress, say
from newscap_bench.system.storage import digest, is_stream, write_text

FAILURES_IN_A_ROW = 20
_FAILURES_SHOWN = 10
# JSON allows these inside a string, but many readers would end the line there.
_LINE_BREAKS = {ord(mark): json.dumps(mark)[1:-1] for mark in "\x85\u2028\u2029"}


class Launch(Protocol):
    """The processes of `accelerate launch` or torchrun."""

    @property
    def is_main_process(self) -> bool: ...

    def wait_for_everyone(self) -> None: ...


class _Input(NamedTuple):
    hash: str
    """Of the labels and the sample, so that only a changed sample is captioned again."""
    image: str | None


@dataclass
class Runner:
    captioner: Captioner
    split: Split
    output: Path
    skip_unusable: bool = False
    skip_failed: bool = False
    """A sample that is skipped gets an empty caption, and its reason under `skipped`."""
    restart: bool = False
    """Discard what an earlier command saved."""
    resume: bool = False
    """The user vouches that the model is the one that wrote the saved captions."""
    launch: Launch | None = None
    """Every process takes the same steps, but only the main one writes and speaks."""
    worded: Callable[[str], str] = str
    """Puts a note into the terms of a caller who types no flags."""

    def __post_init__(self) -> None:
        self.is_main = self.launch is None or self.launch.is_main_process
        self._labels = dict(self.captioner.labels)
        job = {"dataset": self.split.dataset.name, "split": self.split.name, **self._labels}
        self._journal = Journal(self.output, job, self.captioner.address)
        self._lines: dict[str, Line] = {}
        """The latest outcome for each id. With a smaller sample, some are not this job's."""
        self._discards_saved = self.restart
        self._reuses_output = self.captioner.reuse.finished != "drop"
        # A pipe or a device such as /dev/stdout has no place beside it to save to.
        self._saves = self.is_main and not is_stream(self.output)

    @property
    def output_kind(self) -> Kind:
        name = f"the predictions of {shareable(self._labels).get('model', 'this model')}"
        name += f", with these settings, for {self.split.whole}"
        return Kind(name, self._is_own_output, surplus=self._surplus)

    def remaining(self) -> tuple[int, Iterator[CaptionInput]]:
        """How many samples have no saved caption yet, and those samples."""
        if self.captioner.reads_images:
            check_images(self.split)
        self._lines = {} if self.restart else self._saved_lines()
        wanted = {key for key in self._inputs if not self._is_done(key)}
        # Those that have failed come last, so that they cannot stop the job a second time.
        failed = {key for key in wanted if "failure" in self._lines.get(key, {})}
        return len(wanted), chain(self._samples_in(wanted - failed), self._samples_in(failed))

    def run(self) -> None:
        with self._journal.locked() if self._saves else nullcontext():
            count, samples = self.remaining()
            self._wait()  # All must have read the same captions before any is added.
            if done := len(self._inputs) - count:
                self._say(
                    f"note: keeping {counted(done, 'caption')} from an earlier run; {count:,} to "
                    "go. To start afresh, pass --restart."
                )
            try:
                self._finish(self._collect(count, samples) if count else {})
            except BaseException:  # Ctrl-C too.
                self._say_what_is_saved()
                raise
        self._wait()

    def _wait(self) -> None:
        if self.launch is not None:
            self.launch.wait_for_everyone()

    def _samples_in(self, ids: set[str]) -> Iterator[CaptionInput]:
        if ids:
            yield from (CaptionInput.of(sample) for sample in self.split if sample.id in ids)

    # What earlier commands have left.

    @cached_property
    def _inputs(self) -> dict[str, _Input]:
        inputs = {}
        for sample in map(CaptionInput.of, self.split):
            image_size = None
            with suppress(OSError):
                image_size = sample.image and Path(sample.image).stat().st_size
            texts = [sample.id, sample.headline, sample.article, sample.image_position]
            if foreign_language(sample):
                texts.append(sample.language)
            inputs[sample.id] = _Input(digest(self._labels, texts, image_size), sample.image)
        return inputs

    @cached_property
    def _image_hashes(self) -> dict[str, bytes]:
        return imported_image_hashes(self.split)

    def _image_hash(self, key: str) -> str | None:
        path = self._inputs[key].image
        if path is None or not self.captioner.reads_images:
            return None
        if key not in self._image_hashes:  # An older store has not recorded them.
            self._image_hashes[key] = image_hash(path) or b""
        return self._image_hashes[key].hex()[:16]

    def _is_done(self, key: str) -> bool:
        line = self._lines.get(key, {})
        return (
            isinstance(line.get("caption"), str)
            and line.get("input_hash") == self._inputs[key].hash
            and line.get("image_hash") == self._image_hash(key)
        )

    def _is_own_output(self, path: Path) -> bool:
        """Whether this captioner wrote every line of the file, and some for these samples."""
        whole = set(self.split.whole.column("id"))
        has_our_samples = False
        for line in json_lines(path):
            if not self.captioner.wrote(line):
                return False
            if "input_hash" in line:  # Ids alone can be row numbers, which datasets share.
                has_our_samples |= self._is_for_our_input(line)
            elif "skipped" not in line:
                has_our_samples |= line["id"] in whole
        return has_our_samples

    def _surplus(self, path: Path) -> str | None:
        """What this job would lose of its earlier output: other samples, or the user's fields."""
        lines = list(json_lines(path))
        # Where an output is reused, the journal keeps the captions of a larger sample.
        kept = set((self.split.whole if self._reuses_output else self.split).column("id"))
        lost = sum(line["id"] not in kept and "skipped" not in line for line in lines)
        if lost and not self.restart:
            return f"{counted(lost, 'caption')} of samples that are not in {self.split}"
        if self._reuses_output and not self.restart:  # Its lines are kept whole.
            return None
        known = {"id", "caption", "skipped", "input_hash", "image_hash"}
        known.update(self._labels, self.captioner.details)
        return other_fields(name for line in lines for name in line if name not in known)

    def _is_for_our_input(self, line: Line) -> bool:
        key = str(line.get("id"))
        return key in self._inputs and line.get("input_hash") == self._inputs[key].hash

    def _saved_lines(self) -> dict[str, Line]:
        """The outcomes of earlier commands, as far as the captioner's `reuse` allows them."""
        reuse, address = self.captioner.reuse, self.captioner.address
        # An unfinished job has copied what it keeps of the output, so its journal alone counts.
        if begun := self._journal.read():
            lines, address_then = begun
            source = self._journal.path
            rule = reuse.unfinished if address_then == address else "ask"
        else:
            lines, address_then = self._lines_of_output(), None
            source, rule = self.output, reuse.finished
        count = sum("caption" in line for line in lines.values())
        if count and rule != "keep" and not self.resume:
            saved = counted(count, "caption")
            if rule == "ask":
                place = f" at {address_then}" if address_then else ""
                raise InputError(
                    f"{source} holds {saved} of a model of this name{place}, whose weights may "
                    "have been others. Pass --resume if it is the same model, or --restart to "
                    "discard them."
                )
            self._say(
                f"note: starting afresh, without the {saved} in {source}, since the weights may "
                "have changed. To continue a job, give it a model's name, or pass --resume."
            )
            self._discards_saved = True
            return {}
        if (
            begun or self.resume
        ):  # Format 1 has no `image_hash`, and only the image's size to go by.
            for key in lines.keys() & self._inputs.keys():
                if "caption" in lines[key] and "image_hash" not in lines[key]:
                    lines[key]["image_hash"] = self._image_hash(key)
        return lines

    def _lines_of_output(self) -> dict[str, Line]:
        if not (self._reuses_output and self.output.is_file()) or is_stream(self.output):
            return {}
        lines = {}
        whole = set(self.split.whole.column("id"))
        for line in filter(self.captioner.wrote, json_lines(self.output)):
            key = str(line.get("id"))
            outcome = {name: value for name, value in line.items() if name not in self._labels}
            if "skipped" in line:
                lines[key] = {"id": key, "failure": line["skipped"]}
            # The hash of one beyond this sample is checked by the job that needs it.
            elif self._is_for_our_input(line) or (key in whole and key not in self._inputs):
                lines[key] = outcome
        return lines

    # Captioning.

    def _collect(self, count: int, samples: Iterator[CaptionInput]) -> dict[str, CaptionFailure]:
        failures: dict[str, CaptionFailure] = {}
        captions = in_a_row = 0
        with ExitStack() as stack:
            outcomes = self.captioner.caption(samples)
            if isinstance(outcomes, Generator):
                stack.enter_context(closing(outcomes))
            advance = None
            if self.is_main:
                advance = stack.enter_context(progress(f"Captioning {self.split}", count))
            for outcome in outcomes:
                failed_before = "failure" in self._lines.get(outcome.id, {})
                self._keep(outcome)
                if advance:
                    advance(1)
                if isinstance(outcome, Caption):
                    captions, in_a_row = captions + 1, 0
                    if captions == 1:
                        text = quoted(outcome.text, 300)
                        self._say(f"First caption, for id {quoted(outcome.id)}: {text}")
                    continue
                failures[outcome.id] = outcome
                if len(failures) == 1 and count > FAILURES_IN_A_ROW:
                    self._say(f"warning: id {quoted(outcome.id)}: {outcome.reason}.")
                # A retry meets the old failures one after another, which means nothing.
                if not (outcome.unusable or failed_before):
                    in_a_row += 1
                has_more = captions + len(failures) < count
                if has_more and in_a_row == (FAILURES_IN_A_ROW if captions else TRIAL_SAMPLES):
                    raise _stopped(in_a_row, outcome, at_first=not captions)
        return failures

    def _keep(self, outcome: Outcome) -> None:
        line: Line = {"id": outcome.id}
        if isinstance(outcome, CaptionFailure):
            line["failure"] = outcome.reason
        else:
            line |= {"caption": outcome.text, **outcome.details}
            line["input_hash"] = self._inputs[outcome.id].hash
            line["image_hash"] = self._image_hash(outcome.id)
            # Only now, so that a restart that gets nowhere loses nothing.
            self._discards_saved = False
        self._lines[outcome.id] = line
        if self._journal.is_open:
            self._journal.append(line)
        elif self._saves and not self._discards_saved:
            self._journal.rewrite(self._lines)

    def _say_what_is_saved(self) -> None:
        done = sum(map(self._is_done, self._inputs))
        if self._journal.is_open and 0 < done < len(self._inputs):
            self._say(
                f"note: {self._journal.path} keeps {done:,} of {len(self._inputs):,} captions, and "
                "lists every failure."
            )

    # The output.

    def _finish(self, failures: Mapping[str, CaptionFailure]) -> None:
        missing = [failures[key] for key in self._inputs if key in failures]
        self._refuse_to_skip(missing)
        if lost := [key for key in self._inputs if key not in failures and not self._is_done(key)]:
            raise InputError(f"The captioner gave no outcome for id {quoted(lost[0])}.")
        if missing:
            self._say(
                f"warning: skipping {counted(len(missing), 'sample')} of {len(self._inputs):,} in "
                f"{self.split}. Their captions are empty:\n{_listed(missing)}"
            )
        others = (line for key, line in self._lines.items() if key not in self._inputs)
        spare = sum("caption" in line for line in others)
        if self._saves and spare:
            self._journal.address = None
            self._journal.rewrite(self._lines)  # The output, which may hold them, is replaced.
            self._say(
                f"note: {self._journal.path} keeps {counted(spare, 'other caption')} for a larger "
                "sample."
            )
        if self.is_main:
            labels = shareable(self._labels)
            text = "".join(self._output_line(key, labels) for key in self._inputs)
            write_text(self.output, text.encode(errors="replace").decode())
        if self._saves and not spare:
            self._journal.remove()

    def _refuse_to_skip(self, missing: list[CaptionFailure]) -> None:
        """Samples are skipped only on request, and never all of them."""
        may_skip = len(missing) < len(self._inputs)
        unusable = [failure for failure in missing if failure.unusable]
        failed = [failure for failure in missing if not failure.unusable]
        problems = []
        if unusable and not (may_skip and self.skip_unusable):
            remedy = ", or go on without them: --skip-unusable" if may_skip else ""
            problems.append(
                f"{self.split} has {counted(len(unusable), 'sample')} that cannot be used:\n"
                f"{_listed(unusable)}\nRepair them{remedy}."
            )
        if failed and not (may_skip and self.skip_failed):
            remedies = ["The same request would fail again."]
            if not all(failure.lasting for failure in failed):
                remedies = ["Run the same command again to retry them."]
            elif may_skip:
                remedies.append("Other settings need --restart.")
            if may_skip:
                remedies.append("To give them empty captions, pass --skip-failed.")
            problems.append(
                f"{counted(len(failed), 'sample')} of {self.split} failed:\n"
                f"{_listed(failed)}\n{' '.join(remedies)}"
            )
        if problems:
            raise InputError("\n".join(problems))

    def _output_line(self, key: str, labels: Line) -> str:
        saved, image = self._lines[key], self._inputs[key].image
        line = {"id": key, "caption": "", **labels}
        if "failure" in saved:
            reason = saved["failure"]
            line["skipped"] = reason.replace(image, Path(image).name) if image else reason
        else:
            line |= {name: value for name, value in saved.items() if name not in labels}
            if not self._reuses_output:
                del line["input_hash"], line["image_hash"]
        return json.dumps(line, ensure_ascii=False).translate(_LINE_BREAKS) + "\n"

    def _say(self, message: str) -> None:
        if self.is_main:
            say(self.worded(message))


def _stopped(count: int, last: CaptionFailure, at_first: bool) -> InputError:
    opening = f"Stopped after {count} failures in a row."
    if at_first:
        opening = f"The first {count} samples all failed, so the job has stopped."
    remedy = "Once that is put right, run the same command again."
    if last.lasting:
        remedy = "If the fault lies in these samples alone, --skip-failed goes on with the others."
    return InputError(f"{opening} The last was id {quoted(last.id)}: {last.reason}.\n{remedy}")


def _listed(failures: list[CaptionFailure]) -> str:
    lines = [
        f"  id {quoted(each.id)}: {each.reason}." for each in islice(failures, _FAILURES_SHOWN)
    ]
    if len(failures) > _FAILURES_SHOWN:
        lines.append(f"  and {len(failures) - _FAILURES_SHOWN:,} more.")
    return "\n".join(lines)
