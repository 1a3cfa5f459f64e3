"""Files in S3 and Google Cloud Storage, through `pyarrow.fs`."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath

import pyarrow as pa
from pyarrow.fs import FileInfo, FileSelector, FileSystem, FileType, LocalFileSystem, copy_files

from journeys.errors import InputError
from journeys.io.listing import LAKES, files_of, has_known_format
from journeys.io.remote import Remote

SCHEMES = ("s3", "gs")


class BucketPath(Remote):
    """A file, a folder or a glob. Credentials come from the environment, as for other clients."""

    def __init__(self, url: str) -> None:
        scheme, _, path = url.partition(":")
        self._scheme, self.path = scheme.lower(), PurePosixPath(path.lstrip("/"))
        # A config's paths are stored with the model, so none may hold a key.
        if not re.fullmatch(r"[\w.-]+(/.*)?", path.lstrip("/")) or ".." in self.path.parts:
            raise InputError(
                f"Write a path in a bucket as {self._scheme}://BUCKET/PATH. Keys, the region and "
                "the endpoint go in the environment."
            )

    def __str__(self) -> str:
        return f"{self._scheme}://{self.path}"

    @property
    def name(self) -> str:
        return self.path.name

    def covers(self, file: "BucketPath") -> bool:
        """Whether that file would be read as part of this folder or glob."""
        places = (Path("/", each) for each in (file.path, *file.path.parents))
        return self._scheme == file._scheme and any(each.match(f"/{self.path}") for each in places)

    @cached_property
    def files(self) -> list[Path]:
        """Local copies of those that `files_of` would pick on a disk."""
        with self.opened() as store:
            found = [each for each in self._listed(store) if ".." not in each.path.split("/")]
            folders = {folder for each in found for folder in PurePosixPath(each.path).parents}
            # Stand-ins come first, so that only the files that count are downloaded.
            for each in found:
                if PurePosixPath(each.path) not in folders:  # Hadoop marks a folder with a file
                    self._stand_in(store, each)
            if not found:
                raise InputError(f"{self} is not a file, or a folder or glob of tables. Check it.")
            with self.naming():
                files = files_of(self._copy / self.path)
            for file in files:
                key = file.relative_to(self._copy).as_posix()
                copy_files(
                    key, file, source_filesystem=store, destination_filesystem=LocalFileSystem()
                )
        return files

    def named(self, text: str) -> str:
        """With the bucket's paths in place of their local copies'."""
        return text.replace(f"{self._copy}/", f"{self._scheme}://")

    def keeping_files(self, locate: Callable[[int], str], row: int) -> str:
        """A row's line is found by reading its file again, so whoever may ask holds this object."""
        return locate(row)

    @contextmanager
    def naming(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise type(error)(self.named(str(error))) from None

    def check_bucket(self, store: FileSystem) -> None:
        with suppress(OSError):  # the rights may end at a folder
            if store.get_file_info(self.path.parts[0]).type == FileType.NotFound:
                raise InputError(f"{self}: there is no such bucket. Check its name.")

    def replace_with(self, file: Path) -> None:
        """A bucket shows a file only once its upload is complete."""
        with self.opened() as store:
            copy_files(
                str(file),
                str(self.path),
                source_filesystem=LocalFileSystem(),
                destination_filesystem=store,
            )

    @contextmanager
    def opened(self) -> Iterator[FileSystem]:
        try:
            yield FileSystem.from_uri(f"{self._scheme}://{self.path.parts[0]}")[0]
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"{self}: {' '.join(str(error).split()).rstrip('.')}. Check the path, and the "
                "credentials, region and endpoint in the environment."
            ) from None

    @cached_property
    def _copy(self) -> Path:
        return self._working_folder()

    def _listed(self, store: FileSystem) -> list[FileInfo]:
        """The files that may count, and those that would show them to be a lake's."""
        exact = store.get_file_info(str(self.path))
        if exact.type == FileType.NotFound:
            found = _matching(store, PurePosixPath(), self.path.parts)
        else:
            found = _files_in(store, exact)
        for folder in PurePosixPath(found[0].path).parents[:-1] if found else ():
            for marker in LAKES:
                with suppress(OSError):  # the rights may end at the table's own folder
                    found += _matching(store, folder, marker.split("/"))[:1]
        return found

    def _stand_in(self, store: FileSystem, file: FileInfo) -> None:
        """It has what `files_of` looks at: the name, and without a known extension the start."""
        path = self._copy / file.path.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        if file.size and not has_known_format(path):
            with store.open_input_file(file.path) as opened:
                path.write_bytes(opened.read(4))


def _matching(store: FileSystem, folder: PurePosixPath, parts: Sequence[str]) -> list[FileInfo]:
    """The files in and below what matches. Only folders that may hold a match are listed."""
    fixed = next((at for at, part in enumerate(parts) if _is_pattern(part)), len(parts))
    folder, parts = folder.joinpath(*parts[:fixed]), parts[fixed:]
    if not parts or parts[0] == "**":
        return _files_in(store, store.get_file_info(str(folder)))
    found = []
    for each in store.get_file_info(FileSelector(str(folder), allow_not_found=True)):
        if fnmatchcase(each.base_name, parts[0]):
            if not parts[1:]:
                found += _files_in(store, each)
            elif not each.is_file:
                found += _matching(store, PurePosixPath(each.path), parts[1:])
    return found


def _files_in(store: FileSystem, place: FileInfo) -> list[FileInfo]:
    if place.type != FileType.Directory:
        return [place] * place.is_file
    below = store.get_file_info(FileSelector(place.path, recursive=True))
    return [each for each in below if each.is_file]


def _is_pattern(part: str) -> bool:
    return bool(set(part) & set("*?["))
