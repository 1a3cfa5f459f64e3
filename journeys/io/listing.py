"""Which files a path, a folder or a glob stands for, and the format of each."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import unquote

from journeys.errors import InputError
from journeys.io.text import PACKINGS

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "delimited"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    ".xlsx": "excel",
}
# Only the logs of these tables say which of their files, and which rows in them, still count.
LAKES = {
    "_delta_log": "a Delta Lake",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie": "a Hudi",
}


def files_of(table: Path) -> list[Path]:
    try:
        found = [table] if table.is_file() else _in_folder(table) or _matching(table)
        # Of two names for one file, the one without a link has the partition's values.
        found.sort(key=lambda path: (_links_in(path, table), path), reverse=True)
        files = sorted({path.resolve(): path for path in found}.values())
        _refuse_lakes(path for path in files if format_of(path) in ("parquet", "json"))
    except OSError as error:
        raise InputError(f"{table} cannot be read ({error}). Check the path.") from None
    if files:
        return files
    raise InputError(
        f"{table} is not a file, or a folder or glob of tables. Check the path; in a config it "
        "starts at the config's folder."
    )


def extension(path: Path) -> str:
    return Path(path.stem if path.suffix.lower() in PACKINGS else path.name).suffix.lower()


def has_known_format(path: Path) -> bool:
    return extension(path) in _FORMATS


def format_of(path: Path) -> str | None:
    """By its extension. Athena and Hive give Parquet files none."""
    if known := _FORMATS.get(extension(path)):
        return known
    with path.open("rb") as file:
        return "parquet" if file.read(4) == b"PAR1" else None


def partitions(path: Path) -> dict[str, str]:
    """The columns that a partitioned export holds in its folders' names, as `day=5`."""
    pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
    return {key: unquote(text).replace("__HIVE_DEFAULT_PARTITION__", "") for key, text in pairs}


def _in_folder(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    return [
        path
        for within in _folders(folder)
        for path in within.iterdir()
        if not _is_hidden(path) and path.is_file() and _is_table(path)
    ]


def _is_table(path: Path) -> bool:
    being_copied = path.suffix.lower() in (".tmp", ".part", ".crdownload", "._copying_", ".bak")
    return not being_copied and format_of(path) is not None


def _matching(glob: Path) -> list[Path]:
    """The files that match; or, where only folders do, the tables in those."""
    base = next(parent for parent in (*glob.parents, Path()) if parent.is_dir())
    found, parts = [base], glob.relative_to(base).parts
    for pattern in (*parts, "*") if parts[-1:] == ("**",) else parts:
        found = [path for folder in found if folder.is_dir() for path in _match(folder, pattern)]
    files = [path for path in found if path.is_file()]
    return files or [path for folder in found for path in _in_folder(folder)]


def _match(folder: Path, pattern: str) -> Iterable[Path]:
    """Not `glob.glob`, whose `**` goes round a loop of links."""
    if pattern == "**":
        return _folders(folder)
    if not set(pattern) & set("*?["):
        return [folder / pattern]
    return [
        _reachable(path)
        for path in folder.iterdir()
        if fnmatch(path.name, pattern)
        and (
            not _is_hidden(path)
            or pattern[0] == path.name[0]
            or (path.name[0] == "_" and has_known_format(path))
        )
    ]


def _folders(top: Path) -> Iterator[Path]:
    """It and those below, each once. Links come last, and one that leads back up is no part."""
    seen, waiting = set(top.resolve().parents), deque([top])
    while waiting:
        if (real := (folder := waiting.popleft()).resolve()) in seen:
            continue
        seen.add(real)
        yield folder
        for path in sorted(folder.iterdir()):
            if not _is_hidden(path) and _reachable(path).is_dir():
                (waiting.append if path.is_symlink() else waiting.appendleft)(path)


def _reachable(path: Path) -> Path:
    if path.is_symlink() and not path.exists():
        raise InputError(
            f"{path} is a link to {os.readlink(path)}, which is not there. Mend or remove the link."
        )
    return path


def _is_hidden(path: Path) -> bool:
    """Spark, Excel and their like leave markers and half-written parts under such names."""
    return path.name[0] in ".~" or (path.name[0] == "_" and "=" not in path.name)


def _links_in(path: Path, table: Path) -> int:
    return sum(each.is_symlink() for each in (path, *path.parents) if each not in table.parents)


def _refuse_lakes(files: Iterable[Path]) -> None:
    folders = {folder for path in files for folder in path.resolve().parents}
    for folder in sorted(folders):
        for marker, kind in LAKES.items():
            if any(folder.glob(marker)):
                raise InputError(
                    f"{folder} is {kind} table, whose files still hold rows that were deleted or "
                    "changed. Export its current rows to another folder, as Parquet or CSV."
                )
