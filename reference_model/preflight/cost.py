"""A run's time, memory and disk, estimated from its sizes or measured by real steps."""

import json
import math
import os
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from newscap_bench.datasets import open_dataset, store
from newscap_bench.system.storage import cache_dir, home_dir
from reference_model.config import presets
from reference_model.config.identity import with_absolute_folders
from reference_model.config.settings import Settings
from reference_model.preflight.job import Job
from reference_model.training import processes, runs

A100_FLOPS = 16e12
"""About four fifths of an A100's published peak in strict fp32. TF32 and bf16 are faster."""
GIB, GB = 2**30, 10**9
_ELSEWHERE = "NEWSCAP_HOME moves the datasets and runs, and NEWSCAP_CACHE the features."
_TIME_UNITS = (("years", 365 * 24), ("days", 24), ("hours", 1), ("minutes", 1 / 60))
# Rounded, for a plan that is made before the corpus is imported.
_TRAINING_SAMPLES: Mapping[str | None, int] = {"goodnews": 424_000, "nytimes800k": 763_000}

_TOKENS_PER_WORD = 1.3
_SAMPLES_READ = 200
# A batch is padded to its longest caption, which in news has about this many tokens.
_CAPTION_TOKENS = 50
_CLIP_WIDTH, _CLIP_TEXT_WIDTH, _FACE_WIDTH = 768, 512, 512


class BartShape(NamedTuple):
    """Named as in BART's config.json."""

    d_model: int
    encoder_ffn_dim: int
    encoder_layers: int
    decoder_layers: int
    vocab_size: int = 50_265


_KNOWN_SHAPES = {
    "facebook/bart-base": BartShape(768, 3072, 6, 6),
    presets.BART_LARGE: BartShape(1024, 4096, 12, 12),
}


class Measured(NamedTuple):
    """What a few real steps showed."""

    seconds_per_step: float
    gpu_bytes: int | None


class Figure(NamedTuple):
    value: float
    basis: Literal["estimated", "measured"]


@dataclass(frozen=True)
class Estimate:
    weights: int
    step_flops: float
    memory: float
    """Bytes on each GPU."""
    run_bytes: int
    """The two checkpoints of a finished run."""
    passing_bytes: int
    """While it trains: the checkpoint with Adam's state, and the next one before it replaces it."""
    feature_bytes: dict[object, int]
    """For one sample, by a key that is equal where two runs share the features."""

    def hours(self, steps: int, flops: float = A100_FLOPS) -> float:
        return steps * self.step_flops / flops / 3600


def estimate(settings: Settings, dataset: str, devices: int = 1) -> Estimate | None:
    """None for a BART whose sizes only a download would tell."""
    shape = _shape_of(with_absolute_folders(settings).bart)
    if shape is None:
        return None
    batch, article, caption = _batch_sizes(settings, dataset)
    d, inner, encoder, decoder, vocabulary = shape  # d is the width, as in the paper.
    attention, feed_forward = 4 * d * d, 2 * d * inner
    layer = attention + feed_forward
    # The encoder's blocks: their weights, and how many vectors pass through them. Of an attention
    # to something else, half the weights act on the queries and half on what they read.
    added: list[tuple[int, float]] = []
    other_weights = 0
    is_fused = settings.visual == "cross-attention" or settings.names != "off"
    # How many vectors the added cross-attention reads.
    read = settings.visual_length if settings.visual == "cross-attention" else 0
    if settings.names == "face-naming":
        read += settings.name_length
    elif settings.names == "concatenation":
        read += settings.max_faces + settings.chain_length
    if is_fused:
        added.append((attention, (article + read) / 2))
    if settings.visual == "cross-attention":
        added.append((2 * d * (settings.image_ffn_width or inner), settings.visual_length))
    if settings.names == "face-naming":
        added.append((attention, settings.chain_length))
        added.append((2 * d * settings.face_ffn_width, settings.max_faces))
    if settings.names != "off":
        other_weights += vocabulary * d
    image_width = min(_CLIP_WIDTH, d)  # A small BART comes with a small image encoder.
    if settings.visual != "off":
        output = (settings.visual_width or image_width) * settings.visual_length
        other_weights += (settings.visual_hidden or output // 2) * (image_width + output)

    bart = vocabulary * d + encoder * layer + decoder * (layer + attention)
    weights = bart + encoder * sum(size for size, _ in added) + other_weights
    trained = weights - bart if settings.freeze_bart else weights

    # Multiplications for one sample: by the weights, and of each query with the keys and values.
    products = encoder * (article * layer + sum(size * vectors for size, vectors in added))
    products += encoder * 2 * article * (article + read) * d
    products += decoder * (caption * layer + (caption + article) * attention / 2)
    products += decoder * 2 * caption * (caption + article) * d
    products += caption * vocabulary * d

    # The values that the backward pass needs, for one sample.
    in_encoder = article * (2 * inner + (14 if is_fused else 10) * d)
    in_decoder = caption * (2 * inner + 16 * d) + article * 2 * d
    kept = encoder * in_encoder + decoder * in_decoder
    if settings.gradient_checkpointing:
        kept = max(in_encoder, in_decoder) + (encoder * article + decoder * caption) * d
    sample_bytes = kept * (4 if settings.precision == "fp32" else 2.5) + 12 * caption * vocabulary
    at_once = math.ceil(batch / (settings.accumulation * devices))

    features: dict[object, int] = {(dataset, settings.bart, settings.retrieval): 4 * article}
    if settings.uses_images:
        features[dataset, settings.image_encoder] = 4 * (image_width + min(_CLIP_TEXT_WIDTH, d))
    if settings.clip_seed is not None:
        features[dataset, settings.image_encoder, settings.clip_seed] = 4 * image_width
    if settings.visual != "off" and settings.flip_images:
        features[dataset, settings.image_encoder, settings.clip_seed, "flipped"] = 4 * image_width
    if settings.names != "off":
        features[dataset, "faces"] = 4 * (_FACE_WIDTH + settings.chain_length)
    if settings.colam != "off":
        features[dataset, settings.bart, settings.colam] = 4 * d
    return Estimate(
        weights=weights,
        # A multiplication and an addition for each product, once forwards and twice backwards.
        step_flops=6 * batch * products,
        # A trained weight has a gradient and Adam's two moments beside it.
        memory=4 * weights + 12 * trained + at_once * sample_bytes,
        run_bytes=8 * weights,
        passing_bytes=4 * weights + 16 * trained,
        feature_bytes=features,
    )


def _batch_sizes(settings: Settings, dataset: str) -> tuple[int, int, int]:
    """Samples, article tokens and caption tokens. Until a dataset is there, those of news."""
    batch, article, caption = settings.batch_size, settings.max_article_tokens, _CAPTION_TOKENS
    if store.is_stored(dataset) and "train" in open_dataset(dataset).split_names:
        train = open_dataset(dataset).split("train")
        texts = zip(*islice(train.rows("article", "reference"), _SAMPLES_READ), strict=True)
        longest = [
            _TOKENS_PER_WORD * max(len((text or "").split()) for text in kind) for kind in texts
        ]
        batch = min(batch, len(train), settings.limit or batch)
        article, caption = min(article, round(longest[0]) + 2), min(caption, round(longest[1]) + 2)
    return batch, article, min(caption, settings.max_caption_tokens)


def _shape_of(bart: str) -> BartShape | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        config = json.loads(_config_file(bart).read_bytes())
        return BartShape(*(int(config[name]) for name in BartShape._fields))
    for small in presets.BACKBONES.values():
        if bart == str(small.folder):
            return BartShape(small.width, 4 * small.width, small.layers, small.layers, 1000)
    return _KNOWN_SHAPES.get(bart)


def _config_file(bart: str) -> Path:
    """In the folder, or among the downloads."""
    if not Path(bart).is_dir() and find_spec("huggingface_hub"):
        from huggingface_hub import try_to_load_from_cache

        downloaded: Any = try_to_load_from_cache(bart, "config.json")
        return Path(downloaded)
    return Path(bart) / "config.json"


def measure(job: Job, device: str) -> Measured:
    """Prepare a few batches, train on them and caption one. No run is written."""
    from reference_model import demo
    from reference_model.inference.decoding import beam_search
    from reference_model.training.loop import trial_steps

    demo.set_up(job.settings)
    trial = trial_steps(job.settings, job.dataset, device)
    with processes.out_of_memory_means(processes.PREDICT_IN_LESS_MEMORY):
        beam_search(trial.model, trial.batch, job.settings)
    return Measured(trial.seconds_per_step, trial.peak_gpu_bytes)


def figures(job: Job, measured: Measured | None) -> dict[str, Figure]:
    """The hours that are left, the GPU's memory and the disk. What cannot be told is left out."""
    found, steps = {}, _steps_left(job)
    if size := estimate(job.settings, job.dataset):
        found["gpu_memory_gib"] = Figure(size.memory / GIB, "estimated")
        found["disk_gb"] = Figure(size.run_bytes / GB, "estimated")
        if steps is not None:
            found["hours"] = Figure(size.hours(steps), "estimated")
    seconds = measured.seconds_per_step if measured else _logged_seconds(job)
    if seconds is not None and steps is not None:
        found["hours"] = Figure(steps * seconds / 3600, "measured")
    if measured and measured.gpu_bytes is not None:
        found["gpu_memory_gib"] = Figure(measured.gpu_bytes / GIB, "measured")
    if job.is_trained:
        stored = sum(path.stat().st_size for path in job.folder.rglob("*") if path.is_file())
        found |= {"hours": Figure(0.0, "measured"), "disk_gb": Figure(stored / GB, "measured")}
    return found


def _steps_left(job: Job) -> int | None:
    if job.total_steps is not None:
        return job.total_steps - job.steps_done
    samples = _TRAINING_SAMPLES.get(presets.corpus_of(job.dataset))
    if samples is None:
        return None
    return runs.total_steps(job.settings, min(samples, job.settings.limit or samples))


def _logged_seconds(job: Job) -> float | None:
    """For a step, as the run itself last measured."""
    if job.has_begun:
        with suppress(OSError, ValueError, LookupError):
            last = (job.folder / "speed.jsonl").read_bytes().splitlines()[-1]
            return float(json.loads(last)["seconds_per_step"])
    return None


def on_this_cpu(jobs: Sequence[Job]) -> str:
    """Roughly how long the steps that are left take, from the speed of one matrix product."""
    import torch

    square = torch.randn(1024, 1024)
    for _ in range(2):  # The first pass also pays for allocations.
        started = time.perf_counter()
        torch.mm(square, square)
    flops = 2 * 1024**3 / (time.perf_counter() - started)
    hours = 0.0
    for job in _untrained(jobs):
        size = estimate(job.settings, job.dataset)
        if size is None:
            return "an unknown time"
        hours += size.hours(_steps_left(job) or 0, flops)
    return spelled(hours)


def spelled(hours: float) -> str:
    for unit, length in _TIME_UNITS:
        if hours >= 2 * length:
            return f"{round(hours / length):,} {unit}"
    return "a minute or two"


def _untrained(jobs: Sequence[Job]) -> list[Job]:
    """One job for each run that has yet to train. Rows that differ only in decoding share a run."""
    by_run = {job.folder if job.can_exist else job: job for job in jobs if not job.is_trained}
    return list(by_run.values())


def disk_problems(jobs: Sequence[Job]) -> Iterator[str]:
    needs = Counter({job.chosen_folder or home_dir() / "runs": 0 for job in jobs})
    features: dict[object, int] = {}
    passing: dict[Path, int] = {}
    for job in _untrained(jobs):
        size = estimate(job.settings, job.dataset)
        if size is None:
            continue
        place, extra = job.chosen_folder or home_dir() / "runs", size.passing_bytes
        needs[place] += size.run_bytes
        if job.has_begun:  # Its features, and a checkpoint with Adam's state, are there already.
            extra -= 12 * size.weights
        else:
            samples = sum(map(len, job.splits_to_read))
            features |= {key: each * samples for key, each in size.feature_bytes.items()}
        passing[place] = max(passing.get(place, 0), extra)
    needs.update(passing)
    if jobs:
        needs[cache_dir()] += sum(features.values())

    by_disk = defaultdict(list)
    for place in needs:
        existing = next(p for p in (place, *place.absolute().parents) if p.exists())
        if existing.is_dir() and os.access(existing, os.W_OK):
            by_disk[existing.stat().st_dev].append((place, existing))
        else:
            yield f"{place} cannot be written. {_ELSEWHERE}"
    for places in by_disk.values():
        need, free = sum(needs[place] for place, _ in places), shutil.disk_usage(places[0][1]).free
        if need > free:
            yield (
                f"{' and '.join(str(place) for place, _ in places)} will need about "
                f"{need / GB:,.2f} GB of disk, and {free / GB:,.2f} GB are free. Free "
                f"some space. {_ELSEWHERE}"
            )


def memory_warnings(job: Job, device: str) -> Iterator[str]:
    """No GPU has checked the formula, so it never refuses a run."""
    import torch

    launch = processes.start(device, job.settings.precision)
    size = estimate(job.settings, job.dataset, launch.num_processes)
    if size is None or job.is_trained:
        return
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    remedy = processes.TRAIN_IN_LESS_MEMORY
    demands = [("memory", size.memory * ranks, _host_memory(), remedy)]
    if launch.device.type == "cuda":
        # Each process loads the weights, and the first copies Adam's state too when it saves.
        on_host = (4 * ranks + 8) * size.weights
        demands = [
            ("host memory", on_host, _host_memory(), "Ask for more, or use fewer processes."),
            ("GPU memory", size.memory, torch.cuda.mem_get_info(launch.device)[0], remedy),
        ]
    for kind, need, available, advice in demands:
        if need > available:
            yield (
                f"warning: {job.label} needs an estimated {need / GIB:,.1f} GiB of {kind}, and "
                f"{available / GIB:,.1f} GiB are available. --check tries real steps. {advice}"
            )


def _host_memory() -> int:
    """The machine's, or less where a container or a scheduler has set a limit."""
    import psutil  # It comes with accelerate.

    limits = [int(psutil.virtual_memory().total)]
    with suppress(OSError, ValueError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name, own = "memory.limit_in_bytes" if controllers else "memory.max", Path(group[1:])
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # Without a limit it says "max".
                    limits.append(
                        int(Path("/sys/fs/cgroup", controllers, folder, name).read_text())
                    )
    return min(limits)
