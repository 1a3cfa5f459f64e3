"""Runs `journeys` for a shell script in forks of one process, to spare the imports, and kills some.

    python -m tests.forked_commands FOLDER SEED

A command whose name is in FOLDER/kill gets SIGKILL at a random moment, once.
"""

import os
import random
import select
import shlex
import signal
import sys
import time
from pathlib import Path

import journeys
from journeys.cli import main

SHIM = """#!/bin/sh
printf '%s\\n' "$@" > {0}/arguments
exit "$(cat {0}/code)"
"""


def install(folder):
    """Makes FOLDER/journeys, which hands its arguments to `serve`."""
    for name in ("arguments", "code"):
        os.mkfifo(folder / name)
    (folder / "kill").write_text("")
    (folder / "journeys").write_text(SHIM.format(shlex.quote(str(folder))))
    (folder / "journeys").chmod(0o755)


def run(arguments, seconds):
    done, alive = os.pipe()
    if not (child := os.fork()):
        try:
            main(arguments)
        except SystemExit as stop:
            os._exit(stop.code or 0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(1)
    os.close(alive)
    if not select.select([done], [], [], seconds)[0]:
        os.kill(child, signal.SIGKILL)
    os.close(done)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return code if code >= 0 else 128 - code


def serve(folder, seed):
    import psycopg  # noqa: F401

    import journeys.programme.update as _  # noqa: F401

    for name in ("plan", "send", "record", "learn"):
        getattr(journeys, name)
    rng, usual = random.Random(seed), {}
    while True:
        arguments = (folder / "arguments").read_text().splitlines()
        name, started = arguments[0], time.monotonic()
        if is_doomed := (folder / "kill").read_text() == name:
            (folder / "kill").write_text("")
        code = run(arguments, rng.random() * usual.get(name, 0.3) if is_doomed else None)
        if not code and not is_doomed:
            usual.setdefault(name, time.monotonic() - started)
        (folder / "code").write_text(str(code))


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]))
