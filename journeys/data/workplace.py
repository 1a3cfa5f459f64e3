"""Where a batch job keeps its working files, and who does its work."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from journeys.cluster import Workers, workers_at
from journeys.errors import InputError

_LOCK = "lock"


class Workplace(NamedTuple):
    folder: Path  # private to one run
    workers: Workers

    def check_shared(self) -> None:
        if not all(self.workers(os.path.isdir, [self.folder])):
            raise InputError(
                f"--cluster: the workers cannot see {self.folder.parent}. Choose an --out on a "
                "disk that they mount under the same path, and run them as the same user."
            )


@contextmanager
def workplace(out: Path | None = None, cluster: str | None = None) -> Iterator[Workplace]:
    """Beside the file that the job writes, or else in the system's temporary folder."""
    with folder_beside(out) if out else _temporary() as folder, workers_at(cluster) as workers:
        yield Workplace(folder, workers)


@contextmanager
def folder_beside(out: Path) -> Iterator[Path]:
    """It also clears the folders that killed runs left for that file."""
    prefix = f".{out.name[:50]}.working-"
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        for lock in out.parent.glob(f"{glob.escape(prefix)}*/{_LOCK}"):
            with suppress(OSError), FileLock(lock, blocking=False):
                shutil.rmtree(lock.parent)
        with (
            tempfile.TemporaryDirectory(prefix=prefix, dir=out.parent.absolute()) as folder,
            FileLock(Path(folder, _LOCK)),
        ):
            yield Path(folder)
    except OSError as error:
        raise InputError(
            f"{out}: {error.strerror or error}. Choose another --out, or make room for it."
        ) from None


@contextmanager
def _temporary() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="journeys-") as folder:
            yield Path(folder)
    except OSError as error:
        raise InputError(
            f"Working in {tempfile.gettempdir()} failed ({error.strerror or error}). Free some "
            "space there, or set TMPDIR to a larger disk."
        ) from None
