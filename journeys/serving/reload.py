"""Keeps a programme in step with its files: the model, the policy and the suppression lists."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from journeys.config import Config
from journeys.config.contact_policy import ContactPolicy, contact_policy_of
from journeys.config.file import read_text, with_policy
from journeys.config.policy import Suppression
from journeys.config.source import ConfigLike, as_source
from journeys.errors import InputError
from journeys.io.listing import files_of
from journeys.io.locator import Locator, is_remote
from journeys.model.folder import MANIFEST, WEIGHTS
from journeys.model.origin import origin_of
from journeys.serving.approval import Proposal
from journeys.serving.ledger import Ledger
from journeys.serving.ledger.ledger import Location
from journeys.serving.ownership import adopt, refuse_another_ledger
from journeys.serving.rules import Rules
from journeys.serving.sharing import joining

REMOTE_LIST_SECONDS = 60.0  # a database or a bucket shows no change, so it is asked again
Stamp = list[tuple[object, ...]]


class Ruled(Protocol):
    """A model with its rules."""

    model: Any
    config: Config
    rules: Rules


Served = TypeVar("Served", bound=Ruled)


class _Loaded(NamedTuple, Generic[Served]):
    programme: Served
    proposal: Proposal
    contacts: ContactPolicy | None


class Watch(Generic[Served]):
    """It opens the ledger too, which must accept whatever is served."""

    def __init__(
        self,
        folder: Location,
        config: ConfigLike | None,
        load: Callable[[Path], Any],
        with_rules: Callable[[Any, Config, Locator], Served],
        ledger: Location,
        patience: float,
        database: str | None = None,
        approve: bool = False,
        dry_run: bool = False,
    ) -> None:
        self._folder, self._load, self._with_rules = Path(folder), load, with_rules
        self._policy = None if config is None else as_source(config)
        self._database, self._lists_read_at = database, time.monotonic()
        self._lists: set[Suppression] = set()
        self._shared: list[Path] = []  # the contact policy's file, if there is one
        self._stamps = {path: stamp_of(path) for path in self._sources()}
        self._refused: _Loaded[Served] | None = None  # it may yet be approved
        self.problem: str | None = None  # why the files are not what is being served
        self.approved: list[str] = []  # what would have been refused
        loaded = self._build(load(self._folder))
        origin = origin_of(loaded.programme.model)
        self.ledger = Ledger(ledger, approve or not origin.has_learned, patience, dry_run=dry_run)
        try:
            if approve:
                with self.ledger.writing() as transaction:
                    adopt(origin, transaction)
                    self.approved = loaded.proposal.approve(transaction)
            self.programme = self._accepted(loaded, approve)
        except BaseException:
            self.ledger.close()
            raise

    def refresh(self) -> bool:
        """Loads any change, and says whether there was one. What is damaged stays as it was."""
        stamps = {path: stamp_of(path) for path in self._sources()}
        has_changed, problem = stamps != self._stamps, self.problem
        if not has_changed and not self._remote_lists_are_older(REMOTE_LIST_SECONDS):
            with suppress(InputError):
                if self._refused:
                    self.programme, self.problem = self._accepted(self._refused), None
                    return True
            return False
        self._stamps, self._refused = stamps, None
        try:
            model = self._load(self._folder) if has_changed or problem else self.programme.model
            self.programme, self.problem = self._accepted(self._build(model)), None
        except InputError as error:
            self.problem, refused = str(error), self._refused
            try:  # a new rule must not wait for a model to be mended
                self.programme = self._accepted(self._build(self.programme.model))
            except InputError:
                self._add_opt_outs()
            self._refused = refused
        return has_changed or self.problem != problem

    def add_new_opt_outs(self, fresh_for: float = 0.0) -> None:
        """From lists that have changed since they were read. Nothing else is taken up.

        A list in a database or a bucket is read again unless that was within `fresh_for` seconds.
        If it cannot be, this raises: in doubt, do not send.
        """
        if any(stamp_of(path) != self._stamps[path] for path in self._list_paths()):
            self._add_opt_outs()
        if self._remote_lists_are_older(fresh_for):
            rules, locator = self.programme.rules, self.locator()
            for rule in rules.lists:
                if is_remote(rule.file):
                    rules.suppress_too(rule, locator)

    def locator(self, model: Any = None) -> Locator:
        """A new one, which has run no query yet."""
        stored = (model or self.programme.model).config.data.database
        return Locator(self._database, self._policy, stored)

    def _remote_lists_are_older(self, seconds: float) -> bool:
        lists = filter(None, [*self._lists, self.programme.config.data.campaigns])
        is_old = time.monotonic() - self._lists_read_at >= seconds
        return is_old and any(is_remote(each.file) for each in lists)

    def _add_opt_outs(self) -> None:
        """Each list counts as far as it can be read, whatever is wrong with the others."""
        locator = self.locator()
        for rule in self._lists | self.programme.rules.lists.keys():
            with suppress(InputError):
                self.programme.rules.suppress_too(rule, locator)

    def _list_paths(self) -> set[Path]:
        return {Path(rule.file) for rule in self._lists}

    def _sources(self) -> list[Path]:
        policy = [self._policy] if isinstance(self._policy, Path) else []
        model = [self._folder / MANIFEST, self._folder / WEIGHTS]
        return [*model, *policy, *self._shared, *self._list_paths()]

    def _build(self, model: Any) -> _Loaded[Served]:
        text = read_text(self._policy) if self._policy else ""
        config = with_policy(model.config, self._policy, text) if self._policy else model.config
        # Files are stamped before they are read, so that a change meanwhile is seen next time.
        self._shared = [Path(config.policy.shared)] if config.policy.shared else []
        self._stamps |= {path: stamp_of(path) for path in self._shared}
        contacts = contact_policy_of(config)
        config = contacts.added_to(config) if contacts else config
        if database := (locator := self.locator(model)).database():
            # The ledger keeps it, so that `send` looks for opt-outs where the plan did.
            data = config.data.model_copy(update={"database": str(database)})
            config = config.model_copy(update={"data": data})
        self._lists |= set(config.policy.suppress)
        self._stamps |= {path: stamp_of(path) for path in self._list_paths() - self._stamps.keys()}
        try:
            programme = self._with_rules(model, config, locator)
        finally:
            self._lists_read_at = time.monotonic()
        if contacts:
            programme.rules.share(contacts)
        own = model.config.policy.rules
        proposal = Proposal(config, own, programme.rules.lists, self._policy, text)
        return _Loaded(programme, proposal, contacts)

    def _accepted(self, loaded: _Loaded[Served], approve: bool = False) -> Served:
        self._refused = loaded
        if (origin := origin_of(loaded.programme.model)).has_learned:
            refuse_another_ledger(origin, self._folder, self.ledger)
        approved = self.approved if approve else None
        with (
            joining(self.ledger, loaded.contacts, loaded.programme.config, approved),
            self.ledger.writing() as transaction,
        ):
            loaded.proposal.check(transaction)
        self._refused, self._lists = None, set(loaded.programme.config.policy.suppress)
        self._stamps = {path: self._stamps[path] for path in self._sources()}
        return loaded.programme


def stamp_of(table: Path) -> Stamp:
    try:
        found = [path.stat() for path in files_of(table)]
    except (InputError, OSError):
        return []
    return [(each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in found]
