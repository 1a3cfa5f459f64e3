"""Where a batch job keeps its working files, and who does its work."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from journeys.cluster import Workers, workers_at
from journeys.errors import InputError

_LOCK, _IN_USE = "lock", "in-use"


class ScratchDirectory(NamedTuple):
    folder: Path  # private to one run
    workers: Workers

    def check_shared(self) -> None:
        if not all(self.workers(partial(os.access, mode=os.W_OK), [self.folder])):
            raise InputError(
                f"--cluster: the workers cannot write in {self.folder.parent}. Choose an --out, "
                "or without a local one a TMPDIR, on a disk that they mount under the same path, "
                "and run them as the same user."
            )


@contextmanager
def scratch_directory(out: object = None, cluster: str | None = None) -> Iterator[ScratchDirectory]:
    """Beside the local file that the job writes, or else in the system's temporary folder."""
    place = folder_beside(out) if isinstance(out, Path) else temporary_folder()
    with place as folder, workers_at(cluster) as workers:
        yield ScratchDirectory(folder, workers)


@contextmanager
def folder_beside(out: Path) -> Iterator[Path]:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with _private_folder(out.parent.absolute(), f".{out.name[:50]}.working-") as folder:
            yield folder
    except OSError as error:
        raise InputError(
            f"{out}: {error.strerror or error}. Choose another --out, or make room for it."
        ) from None


@contextmanager
def temporary_folder() -> Iterator[Path]:
    try:
        with _private_folder(Path(tempfile.gettempdir()), "journeys-working-") as folder:
            yield folder
    except OSError as error:
        raise InputError(
            f"Working in {tempfile.gettempdir()} failed ({error.strerror or error}). Free some "
            "space there, or set TMPDIR to a larger disk."
        ) from None


@contextmanager
def _private_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """It also clears those that killed runs left, which hold customers' rows."""
    for other in parent.glob(f"{glob.escape(prefix)}*"):
        with suppress(OSError):
            if (other / _IN_USE).exists():
                with FileLock(other / _LOCK, blocking=False):
                    shutil.rmtree(other)
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as name,
        FileLock(Path(name, _LOCK), thread_local=False),  # another thread may end its use
    ):
        # Marked only while it is locked, so that no other run takes it for a leftover.
        (mark := Path(name, _IN_USE)).touch()
        try:
            yield Path(name)
        finally:
            mark.unlink(missing_ok=True)
