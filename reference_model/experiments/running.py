"""Checking a table's rows, and then training and captioning with those that are missing."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr
from functools import partial

from newscap_bench.datasets import open_dataset
from newscap_bench.errors import NewscapError, counted
from newscap_bench.system.progress import progress
from newscap_bench.system.storage import digest
from newscap_bench.system.threads import cores
from reference_model.config import presets, usable
from reference_model.config.identity import reads_images
from reference_model.config.settings import EXECUTION
from reference_model.experiments.layout import left_out_notes
from reference_model.experiments.measuring import Measurer, score_a_little
from reference_model.experiments.plan import Plan
from reference_model.experiments.rows import stated_policy
from reference_model.preflight import Job, Level, Preflight, cost
from reference_model.preflight.checks import Problem, failure_of, problems_with
from reference_model.training import processes
from reference_model.training.processes import say_once

# Each takes about 1 GB of memory, and Table 2 has five rows.
_MOST_WORKERS = 5


def pending_jobs(plans: Sequence[Plan]) -> list[Job]:
    """Those whose captions are missing, each once."""
    jobs = dict.fromkeys(job for plan in plans for job in plan.jobs)
    return [job for job in jobs if not job.is_done]


def check(plans: Sequence[Plan], measurer: Measurer, level: Level, device: str) -> Preflight:
    """Whatever would stop a table on its way stops it now."""
    problems: list[Problem] = []
    if level == "dry-run":
        require_known_datasets(plans)
    ready = []
    for plan in plans:
        # A dry run does not generate the demo.
        missing = [] if level == "dry-run" and presets.is_demo(plan.dataset) else _missing(plan)
        problems += [("", message) for message in missing]
        if not missing:  # Nothing more can be told of a dataset that is not there.
            ready.append(plan)
    if level == "dry-run":  # The plan may be read on another machine than the one that will train.
        for _, message in dict.fromkeys(problems):
            say_once(f"note: {message}")
        problems = []

    jobs = pending_jobs(ready)
    for plan in ready:
        problems += _data_problems(plan, measurer)
        if jobs:  # Finished rows are scored only after the others have trained.
            problems += _damaged_captions(plan, measurer)
    if level == "check" or (jobs and level == "start"):
        problems += _scoring_problems(ready, measurer, with_files=not problems)
    flight = Preflight(jobs, level, device)
    flight.run(problems)
    return flight


def require_known_datasets(plans: Sequence[Plan]) -> None:
    """A missing dataset that is none of VACNIC's is more likely misspelt than yet to come."""
    for plan in plans:
        if plan.corpus is None and not presets.is_demo(plan.dataset):
            open_dataset(plan.dataset)


def _missing(plan: Plan) -> list[str]:
    """What the table needs of its dataset, and is not imported."""
    if plan.corpus and not plan.needs_dataset:
        return []
    try:
        dataset = open_dataset(plan.dataset)
    except NewscapError as error:
        if plan.needs_dataset:
            return [str(error)]
        return [
            f"There is no dataset {plan.dataset}. For files that hold their own references, say "
            "which corpus they are from: --dataset goodnews or --dataset nytimes800k."
        ]
    messages = []
    if "test" in plan.splits and "test" not in dataset.split_names:
        messages.append(f"{dataset.name} has no test split to score. Import it with one.")
    if "train" in plan.splits and "train" not in dataset.split_names:
        messages.append(
            f"{dataset.name} has no train split. Import it with one, or fill the rows from files "
            "with --predictions."
        )
    return messages


def _data_problems(plan: Plan, measurer: Measurer) -> Iterator[Problem]:
    """Those that the preflight cannot know, since it sees only the jobs that have work left."""
    selections = plan.selections()
    if plan.needs_dataset and "test" not in selections:
        return
    messages = []
    if selections:
        dataset = open_dataset(plan.dataset)
        splits = [usable.limited(dataset.split(name), plan.text_only) for name in selections]
        messages += failure_of(partial(selections["test"].samples.require_references, "Scoring"))
        # Also for finished rows, whose runs and captions would be of the images as they were.
        if any(reads_images(job.settings, dataset) for job in plan.jobs):
            for split in splits:
                messages += failure_of(partial(usable.require_unchanged_images, split))
        if not plan.jobs:
            messages += problems_with("image", plan.text_only, splits)
    messages = messages or failure_of(partial(measurer.given, plan))
    messages = messages or failure_of(partial(measurer.require_face_flags, plan))
    for entry in plan.entries:
        if entry.files:
            messages += failure_of(partial(stated_policy, entry.files))
    yield from (("", message) for message in messages)

    for job in plan.jobs:
        if job.shuffled_faces:
            test = selections["test"].samples
            flags = test.column("has_face")
            if flags.count(True) + flags.count(None) < 2:
                yield job.label, f"Shuffling needs two images with faces, and {test} has fewer."


def _damaged_captions(plan: Plan, measurer: Measurer) -> Iterator[Problem]:
    for file in dict.fromkeys(job.predictions for job in plan.jobs if job.is_done):
        for message in failure_of(partial(measurer.written, plan, [file])):
            yield "", f"{message}\nDelete {file} to caption again."


def _scoring_problems(plans: Sequence[Plan], measurer: Measurer, with_files: bool) -> list[Problem]:
    by_dataset = {plan.dataset: plan for plan in plans if plan.jobs}
    attempts: list[Callable[[], object]] = [partial(score_a_little, p) for p in by_dataset.values()]
    if with_files:
        attempts += [partial(measurer.results, p, with_runs=False) for p in plans if p.given]
    return [("", message) for attempt in attempts for message in failure_of(attempt)]


def run_jobs(plans: Sequence[Plan], device: str) -> None:
    jobs = pending_jobs(plans)
    if not jobs:
        return
    for note in dict.fromkeys(note for plan in plans for note in left_out_notes(plan)):
        say_once(f"note: {note}")
    launch = processes.start(device)
    if launch.device.type == "cpu":
        slow = [job for job in jobs if not _is_quick(job)]
        say_once(_cpu_forecast(slow) if slow else _demo_forecast(jobs))
        if not slow and launch.num_processes == 1 and min(cores(), len(jobs)) > 1:
            _run_side_by_side(jobs)
            return
    for number, job in enumerate(jobs, start=1):
        say_once(f"[{number}/{len(jobs)}] {_described(job)}")
        _run(job, device)


def _is_quick(job: Job) -> bool:
    return presets.is_demo(job.dataset) and presets.is_demo_sized(job.settings)


def _run(job: Job, device: str) -> None:
    """Do whatever is still missing."""
    from reference_model import demo
    from reference_model.inference.predict import predict
    from reference_model.training.loop import train

    settings = job.settings
    demo.set_up(settings)
    folder = train(job.training_settings, job.dataset, device=device)
    # Another table may have trained this run, with other decoding or from other folders.
    free = {name: getattr(settings, name) for name in (*EXECUTION, "image_encoder", "ner")}
    predict(
        folder,
        job.test_samples,
        job.predictions,
        overrides=free | settings.decoding(),
        shuffle_faces=settings.seed if job.shuffled_faces else None,
        device=device,
    )


def _run_side_by_side(jobs: Sequence[Job]) -> None:
    """Each run gets a process of one thread, and waits there for the backbones that it needs."""
    import loky

    from reference_model.demo import pretrain

    by_run: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        by_run[digest(job.settings.training())].append(job)
    backbones = {backbone for job in jobs for backbone in presets.missing_backbones(job.settings)}
    tasks: list[tuple[str, Callable[[], None]]] = [
        (f"a small {backbone.kind.upper()}, pretrained once", partial(pretrain, backbone))
        for backbone in sorted(backbones, key=lambda backbone: backbone.kind)
    ]
    # Later rows are the larger models, and the longest work should not come last.
    tasks += [(_described(own[0]), partial(_run_all, own)) for own in reversed(by_run.values())]

    one_thread = {"OMP_NUM_THREADS": "1", "NEWSCAP_THREADS": "1"}
    pool = loky.ProcessPoolExecutor(min(cores(), _MOST_WORKERS), timeout=10, env=one_thread)
    try:
        names = {pool.submit(_silently, task): name for name, task in tasks}
        with progress("Training side by side", len(tasks)) as advance:
            for number, finished in enumerate(loky.as_completed(names), start=1):
                finished.result()
                say_once(f"[{number}/{len(tasks)}] Finished {names[finished]}.")
                advance(1)
    finally:
        pool.shutdown(kill_workers=True)


def _run_all(jobs: Sequence[Job]) -> None:
    with usable.looking_once():
        for job in jobs:
            _run(job, "cpu")


def _silently(task: Callable[[], None]) -> None:
    """The steps of several runs would be one jumble. Each run's folder has its log."""
    with redirect_stderr(io.StringIO()):
        task()


def _described(job: Job) -> str:
    return f"{job.label} on {job.dataset}, seed {job.settings.seed}"


def _demo_forecast(jobs: Sequence[Job]) -> str:
    return f"{counted(len(jobs), 'run')} to go. On a CPU, a run of the demo takes about a minute."


def _cpu_forecast(jobs: Sequence[Job]) -> str:
    return (
        f"Training on this CPU will take roughly {cost.on_this_cpu(jobs)}, not counting "
        "features and captioning. VACNIC's base model took a day on one A100 GPU. After Ctrl-C, "
        "the same command goes on from the last checkpoint."
    )
