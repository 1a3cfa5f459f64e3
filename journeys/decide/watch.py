"""Keeps a programme in step with its files: the model, the policy and the suppression lists."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from journeys.config import Config
from journeys.config.file import with_policy
from journeys.data.files import files_of
from journeys.errors import InputError
from journeys.model.folder import MANIFEST, WEIGHTS

Stamp = list[tuple[object, ...]]


class Ruled(Protocol):
    """A model with its rules."""

    model: Any
    config: Config


Served = TypeVar("Served", bound=Ruled)


class Watch(Generic[Served]):
    def __init__(
        self,
        folder: Path,
        policy: Path | None,
        load: Callable[[Path], Any],
        with_rules: Callable[[Any, Config], Served],
    ) -> None:
        self._folder, self._policy, self._load, self._with_rules = folder, policy, load, with_rules
        self._lists: set[Path] = set()
        self._stamps = {path: _stamp(path) for path in self._sources()}
        self.programme = self._build(load(folder))
        self.problem: str | None = None  # why the files are not what is being served

    def refresh(self) -> bool:
        """Loads any change, and says whether there was one. What is damaged stays as it was."""
        stamps = {path: _stamp(path) for path in self._sources()}
        if stamps == self._stamps:
            return False
        self._stamps, model, config = stamps, self.programme.model, self.programme.config
        try:
            self.programme, self.problem = self._build(self._load(self._folder)), None
        except InputError as error:
            self.problem = str(error)
            try:  # an opt-out must not wait for a model or a policy to be mended
                self.programme = self._build(model)
            except InputError:
                with suppress(InputError):
                    self.programme = self._with_rules(model, config)
        return True

    def _sources(self) -> list[Path]:
        policy = [self._policy] if self._policy else []
        return [self._folder / MANIFEST, self._folder / WEIGHTS, *policy, *self._lists]

    def _build(self, model: Any) -> Served:
        config = with_policy(model.config, self._policy) if self._policy else model.config
        # Stamped before they are read, so that a change during the reading is seen next time.
        for path in {Path(rule.file) for rule in config.policy.suppress} - self._lists:
            self._lists.add(path)
            self._stamps[path] = _stamp(path)
        return self._with_rules(model, config)


def _stamp(table: Path) -> Stamp:
    try:
        found = [path.stat() for path in files_of(table)]
    except (InputError, OSError):
        return []
    return [(each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in found]
