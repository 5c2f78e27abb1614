"""Finding a source's files within its folders, and matching its ids with the user's lists."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from newscap_bench.datasets.writer import Skipped
from newscap_bench.errors import InputError, counted, quoted
from newscap_bench.records import rows
from newscap_bench.records.files import open_text
from newscap_bench.system.progress import say


class Bounds:
    """The folders that the user named, which a corpus from elsewhere must not be able to leave.

    Otherwise it could put any of this machine's files into reports and requests to servers. Naming
    a file names its folder, and if it is a link, its target's folder too.
    """

    def __init__(self, named: Iterable[Path], follow_links: bool) -> None:
        self._follow_links = follow_links
        self._folders = [
            folder.resolve()
            for path in named
            for folder in ([path] if path.is_dir() else _folders_of(path))
        ]

    def check(self, path: str | Path, also: Iterable[Path] = ()) -> None:
        """`also` are further places to which the path may lead."""
        if self._follow_links:
            return
        target = os.path.realpath(path)
        if not any(_is_within(target, str(folder)) for folder in (*self._folders, *also)):
            cause = "is" if target == str(path) else f"leads to {target}, which is"
            raise InputError(
                f"{path} {cause} outside the folders that you named. If you trust this corpus, "
                "pass --follow-links."
            )


def _folders_of(file: Path) -> list[Path]:
    return [Path(os.path.abspath(file)).parent, file.resolve().parent]  # noqa: PTH100


def _is_within(path: str, folder: str) -> bool:
    """Compared as text, since this runs for every image."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


class FileSearch:
    """Looks for each file in the folder that the user gave, or else in the makers' usual folders.

    Those are relative to the folder of `source`, which is a file of the corpus. With
    `trusts_paths`, a path may be absolute or climb out with "..", as long as no link steers it.
    """

    def __init__(
        self,
        source: Path | None,
        usual: Sequence[str],
        bounds: Bounds,
        given: Path | None = None,
        trusts_paths: bool = True,
    ) -> None:
        if given is not None:
            # It may be the top of the makers' download rather than the images' own folder.
            routes = [(given.absolute(), path.removeprefix("../")) for path in (".", *usual)]
        else:
            starts = [] if source is None else _folders_of(source)
            routes = [(start, path) for start in starts for path in usual]
        # Each folder, and where it lies if no link is on the way from the named folder to it.
        folders = {_normal(start / path): _normal(start.resolve() / path) for start, path in routes}
        self.tried = list(folders)
        self._present = {folder: plain for folder, plain in folders.items() if folder.is_dir()}
        self._bounds, self._trusts_paths = bounds, trusts_paths
        self._sought: str | None = None
        self.used: Path | None = None
        """The folder in which the first file was found."""

    @property
    def has_folder(self) -> bool:
        return bool(self._present)

    def find(self, path: str) -> str | None:
        self._sought = self._sought or path
        for folder, plain in self._present.items():
            file = os.fspath(folder / path)
            # Unlike pathlib, os.path accepts a text that cannot be a file name.
            if not os.path.isfile(file):  # noqa: PTH113
                continue
            if not self._trusts_paths:
                self._bounds.check(file)
            elif not Path(path).is_absolute():
                self._bounds.check(file, also=[plain, _normal(plain / path)])
            self.used = self.used or folder
            return file
        return None

    def find_id(self, sample_id: str, suffix: str = ".jpg") -> str | None:
        """The file that is named after an id. An id cannot lead out of the folders."""
        return None if re.search(r"[/\\:]", sample_id) else self.find(sample_id + suffix)

    def failure(self) -> str:
        """The remedy when no image is found: where it looked, for what, and what is there."""
        if self._sought is None:
            return "No sample names an image. If a column does, name it with --field image=COLUMN."
        remedy = "For a model that reads them, import again with --images FOLDER."
        if not self.tried:
            return remedy
        folders = "".join(f"\n  {folder} ({_contents(folder)})" for folder in self.tried)
        return f"{remedy} Looked for files such as {quoted(self._sought, 200)} in:{folders}"


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def read_article(path: str | None) -> str:
    if path is None:
        return ""
    with open_text(path) as stream:
        return stream.read().replace("\r\n", "\n").strip()


def _contents(folder: Path) -> str:
    if not folder.is_dir():
        return "no such folder"
    with suppress(OSError), os.scandir(folder) as entries:
        name = next((entry.name for entry in entries if not entry.name.startswith(".")), None)
        return "empty" if name is None else f"has files such as {quoted(name, 200)}"
    return "cannot be listed"


class IdList:
    """The ids in a file that the user gave, ticked off as the source's are read."""

    def __init__(self, path: Path, ids: Iterable[str]) -> None:
        self.path = path
        self.ids = dict.fromkeys(ids, False)
        """Whether the source has had each."""
        self._unlisted: str | None = None
        if not self.ids:
            raise InputError(f"{path}: it lists no ids.")

    def tick(self, key: str) -> bool:
        """Note an id of the source, and say whether it is listed."""
        if key not in self.ids:
            self._unlisted = self._unlisted or key
            return False
        self.ids[key] = True
        return True

    def leftovers(self, reason: str) -> Iterator[Skipped]:
        """The listed ids that the source, now read to its end, did not have."""
        unseen = [key for key, is_seen in self.ids.items() if not is_seen]
        if unseen and self._unlisted:
            sides = f"It lists {quoted(unseen[0])}, while the source has {quoted(self._unlisted)}."
            if len(unseen) == len(self.ids):
                raise InputError(
                    f"{self.path}: none of its ids is in the source. {sides} Check that both are "
                    "of the same corpus and spell their ids alike."
                )
            say(f"note: {self.path} has {counted(len(unseen), 'id')} not in the source. {sides}")
        return (Skipped(key, reason) for key in unseen)


def read_ids(path: Path) -> IdList:
    """One id per line, a JSON list of ids, or records with an id, such as a predictions file."""
    return IdList(path, rows.read_ids(path))
