"""Finding each sample's image under --images, and keeping links from leading elsewhere."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from newscap_bench.errors import InputError, first_few, quoted
from newscap_bench.records.fields import IMAGE, IMAGE_EXTENSIONS
from newscap_bench.records.keys import rows_by_path
from newscap_bench.records.record import Record


class ImageFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.expanduser().resolve()
        if not self._folder.is_dir():
            raise InputError(f"--images: {folder} is not a folder.")
        self._files = [
            str(Path(parent, name))
            for parent, _, names in os.walk(self._folder)
            for name in names
            if name.lower().rpartition(".")[2] in IMAGE_EXTENSIONS and not name.startswith(".")
        ]

    def find(self, records: Sequence[Record], notes: list[str]) -> list[Record]:
        """The records, each with the image that this folder has for it."""
        paths = [(record.keys or {}).get(IMAGE) or record.image for record in records]
        names = [path and path.replace("\\", "/").rpartition("/")[2] for path in paths]
        ids = [record.id for record in records]
        searches = [rows_by_path(values, self._files) for values in (paths, names, ids)]
        found, lacking = [], []
        for record, *candidates in zip(records, *searches, strict=True):
            files = sorted(self._files[row] for row in next(filter(None, candidates), ()))
            if len(files) > 1:
                raise InputError(
                    f"{record.place}: its image could be any of {first_few(files, 3)}. Give "
                    "--images the folder of this split alone."
                )
            if not files:
                lacking.append(record)
            elif not (target := Path(files[0]).resolve()).is_relative_to(self._folder):
                raise InputError(
                    f"{files[0]} is a link to {target}, outside --images. Name the folder that "
                    "holds the files themselves."
                )
            found.append(replace(record, image=files[0], image_folder=None) if files else record)
        if lacking:
            first = lacking[0]
            message = (
                f"{self._folder} has no image for {len(lacking):,} of {len(records):,} samples "
                f"(first: {first.place}, which is called {quoted(first.image or first.id)})."
            )
            if len(lacking) == len(records):
                raise InputError(f"{message} Name each file by its sample's id or image.")
            notes.append(message)
        return found


def refuse_links_that_leave(records: Sequence[Record]) -> None:
    """Before images go into a page. A path shows where it leads, and a link hides that."""
    for record in records:
        if record.image is None or record.image_folder is None:
            continue
        folder, target = Path(record.image_folder).resolve(), Path(record.image).resolve()
        as_written = os.path.normpath(folder / Path(record.image).relative_to(record.image_folder))
        if target != Path(as_written) and not target.is_relative_to(folder):
            raise InputError(
                f"{record.place}: a link leads its image to {target}, outside {folder}. If that is "
                "meant, name the folder that holds the images with --images."
            )
