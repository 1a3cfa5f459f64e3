"""Where a run keeps its draft and its checkpoint until the model is whole."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from journeys.errors import InputError
from journeys.model.folder import LOGS, PROMOTIONS, check_replaceable, finish_swap
from journeys.os_errors import os_errors_at


@dataclass(frozen=True)
class Workspace:
    folder: Path
    effort: float = 1.0  # the share of its usual samples and steps that a learner may take

    @property
    def draft(self) -> Path:
        return self.folder / "model"

    def logs(self, phase: str) -> Path:
        return self.draft / LOGS / phase

    def checkpoint(self, run: str) -> Path:
        """The checkpoint of this very run. What another run left behind is cleared away."""
        path = self.folder / f"{run}.ckpt"
        for other in self.folder.glob("*.ckpt"):
            if other != path:
                other.unlink()
        if not path.exists():
            shutil.rmtree(self.logs("dqn"), ignore_errors=True)
        return path


@contextmanager
def workspace_for(out: Path) -> Iterator[Workspace]:
    """Beside `out`, so that a rename publishes it. It outlives a run only to be resumed."""
    check_replaceable(out)
    if (out / PROMOTIONS).exists():
        raise InputError(
            f"{out} is the live model. Choose another --out, then run `journeys promote`."
        )
    workspace = Workspace(out.with_name(f".{out.name}.training"))
    with os_errors_at(out), ExitStack() as stack:
        try:
            workspace.folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(workspace.folder / "lock", timeout=0))
        except filelock.Timeout:
            raise InputError(
                f"Another run is training {out}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"{out}: {error.strerror}. Choose another --out.") from None
        finish_swap(out)
        shutil.rmtree(workspace.logs("table"), ignore_errors=True)
        try:
            yield workspace
        finally:
            if not workspace.draft.exists() or not any(workspace.folder.glob("*.ckpt")):
                with suppress(OSError):
                    shutil.rmtree(workspace.folder)
