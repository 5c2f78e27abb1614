"""The dataset store, its importers, the demo and the audit. Datasets are opened by name, here."""

from contextlib import suppress

from newscap_bench.datasets import store
from newscap_bench.datasets.corpora import HOW_TO_GET
from newscap_bench.datasets.dataset import Dataset, Split
from newscap_bench.datasets.store import Origin, read_manifest
from newscap_bench.datasets.writer import write_part
from newscap_bench.errors import InputError, MissingRequirementError
from newscap_bench.system.progress import say


def load_dataset(name: str, split: str = "test") -> Split:
    """One split of an imported dataset, or of "demo", which is generated on first use.

    The result has a length and an index, and iterating over it streams its samples.
    `.column("reference")` reads one field.
    """
    return open_dataset(name).split(split)


def open_dataset(name: str) -> Dataset:
    root = store.root_of(name)
    if root.name == store.DEMO:
        _generate_demo()
    elif not store.is_stored(name):
        remedy = f"To import your own, run: newscap-bench data import jsonl FILE --name {root.name}"
        available = ", ".join(dict.fromkeys([store.DEMO, *store.stored_names()]))
        raise MissingRequirementError(
            f"There is no dataset {root.name} in {root.parent} (available: {available}). "
            f"{HOW_TO_GET.get(root.name, remedy)}"
        )
    return Dataset(root, read_manifest(root))


def _generate_demo() -> None:
    from newscap_bench.datasets import demo  # Pillow is slow to import.

    origin = Origin(
        kind="demo",
        source="generated",
        options={"revision": demo.REVISION},
        synthetic=True,
        face_model=demo.FACE_MODEL,
    )
    if _is_stored_demo(origin):
        return
    with store.changing(store.DEMO) as root:
        if _is_stored_demo(origin):
            return  # Another process made it while this one waited.
        say("Generating the synthetic demo dataset. This happens once.")
        part = store.new_part(root)
        (part / "images").mkdir()
        store.publish(root, write_part(part, demo.generate(part / "images"), origin))


def _is_stored_demo(origin: Origin) -> bool:
    with suppress(InputError, FileNotFoundError):
        return read_manifest(store.root_of(store.DEMO)).origin == origin
    return False
