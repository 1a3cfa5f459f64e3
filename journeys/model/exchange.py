"""Swaps two folders in one step, which Python's own renames cannot do."""

import ctypes
import os
import sys
from pathlib import Path

_AT_FDCWD, _EXCHANGE = -100, 2  # macOS's RENAME_SWAP is 2 as well


def exchange(one: Path, other: Path) -> bool:
    """False where the system or the file system cannot, as on Windows and NFS."""
    if sys.platform == "win32":
        return False
    libc, first, second = ctypes.CDLL(None), os.fsencode(one), os.fsencode(other)
    if hasattr(libc, "renameat2"):
        return not libc.renameat2(_AT_FDCWD, first, _AT_FDCWD, second, _EXCHANGE)
    return hasattr(libc, "renamex_np") and not libc.renamex_np(first, second, _EXCHANGE)
