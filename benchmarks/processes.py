"""What a command takes in a process of its own, on Linux."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Took(NamedTuple):
    wall: float
    cpu: float
    memory: float
    files: float

    def __str__(self):
        return (
            f"{self.wall:.1f} s, {self.cpu:.1f} CPU s, {self.memory:.2f} GB of memory, "
            f"{self.files:.2f} GB of files"
        )


def measure(folder, *arguments):
    """Runs Python in `folder`, whose peak size it also takes. A cluster's workers are not counted.

    A child's peak memory starts from its parent's, so the caller must stay small.
    """
    start, files = time.perf_counter(), 0.0
    child = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        sizes = subprocess.run(["du", "-sk", folder], capture_output=True, text=True).stdout
        files = max(files, int(sizes.split()[0]) * 1024e-9)
        time.sleep(0.1)
    _, status, usage = ended
    if status:
        sys.exit(f"{arguments[:3]} failed.")
    cpu = usage.ru_utime + usage.ru_stime
    return Took(time.perf_counter() - start, cpu, usage.ru_maxrss * 1024e-9, files)
