"""`send`, which hands a plan to a sending service."""

from collections.abc import Iterator
from dataclasses import dataclass

from journeys.api.arguments import PathLike, TableLike, as_duration, as_ledger, as_reading, as_table
from journeys.api.display import Part
from journeys.api.result import Result, command
from journeys.config.destinations import (
    BrazeSettings,
    KlaviyoSettings,
    ServiceSettings,
    WebhookSettings,
    read_destination,
)
from journeys.config.source import ConfigLike, as_source
from journeys.errors import InputError, PartialFailure, counted, listed
from journeys.io.locator import Locator
from journeys.io.scratch import scratch_directory
from journeys.progress import Progress, silent
from journeys.serving.ledger import Ledger
from journeys.serving.sending.braze import Braze
from journeys.serving.sending.destination import Destination
from journeys.serving.sending.klaviyo import Klaviyo
from journeys.serving.sending.outbox import Outbox
from journeys.serving.sending.sender import NEEDS_A_LOOK, TRY_AGAIN, Sender, Stopped
from journeys.serving.sending.webhook import Webhook


@dataclass(frozen=True, repr=False)
class Dispatch(Result):
    """What `send` did with a plan's sends. The counts and the two lists add up to `sends`.

    Attributes:
        destination: The service's host, with no path or secret.
        sends: How many of the plan's decisions are for any action but the default.
        handed_over: How many the destination accepted in this run.
        earlier: How many another run had handed over.
        withheld: How many must not go: for an opt-out, an erasure, an ending or a cancellation.
        skipped: How many have the default action in this plan, though not in the ledger.
        left: How many another run should send: this one stopped, or met quiet hours.
        unknown: The ids of the decisions that the destination may or may not have taken.
        rejected: The ids of the decisions that it refused.
        problems: What went wrong, in words.
        notes: What may be wrong with the input.
        exit_code: The command's: 0 if nothing is left to do.
    """

    destination: str
    sends: int
    handed_over: int
    earlier: int
    withheld: int
    skipped: int
    left: int
    unknown: list[str]
    rejected: list[str]
    problems: list[str]
    notes: list[str]
    exit_code: int

    def _parts(self) -> Iterator[Part]:
        others = {
            "handed over earlier": self.earlier,
            "withheld": self.withheld,
            "replaced by the default action": self.skipped,
            "unknown": len(self.unknown),
            "rejected": len(self.rejected),
            "left to send": self.left,
        }
        rest = ", ".join(f"{count:,} {what}" for what, count in others.items() if count)
        yield (
            f"Handed {self.handed_over:,} of {counted(self.sends, 'send')} to {self.destination}"
            + (f"; {rest}." if rest else ".")
        )
        yield from self._note_lines()


@command
def send(
    plan: TableLike,
    ledger: PathLike,
    to: ConfigLike,
    *,
    config: ConfigLike | None = None,
    unknown: str = "report",
    within: str | None = None,
    encoding: str = "utf-8",
    progress: Progress = silent,
    database: str | None = None,
) -> Dispatch:
    """Hand a plan's sends to a webhook, Klaviyo or Braze. A rerun sends nobody twice.

    It raises `PartialFailure` unless every send is handed over or withheld.

    Args:
        plan: The table that `plan` wrote, or some of its rows.
        ledger: The ledger: a file's path, or a postgresql:// URL.
        to: A webhook's URL; or a YAML file with the settings of a webhook, Klaviyo or Braze. In
            Python, also a dict.
        config: A config whose `policy` replaces the plan's own, for the last check of opt-outs.
        unknown: For rows that the destination may have taken: "report", "resend" or "accept".
        within: How long after its time the plan may be sent. By default "1d", or the schedule's
            `send_within`.
        encoding: The encoding of the plan's file.
        progress: In Python, it is called with a stage's name, the steps done and the steps in all.
        database: The URL of the database that .sql files query.
    """
    if unknown not in ("report", "resend", "accept"):
        raise InputError("--unknown: give report, resend or accept.")
    settings, policy = read_destination(to), None if config is None else as_source(config)
    length = None if within is None else as_duration(within, "--within")
    with Ledger(as_ledger(ledger), create=False) as opened, scratch_directory() as scratch:
        destination = _connected(settings, opened.id)
        table = as_table(plan, "plan", Locator(database, policy, opened.last_database()))
        outbox = Outbox(opened, policy, scratch.folder, database)
        outbox.fill(table, as_reading(encoding=encoding))
        sender, stop = Sender(opened, outbox, destination, unknown, length), None
        try:
            sender.run(progress)
        except Stopped as error:
            stop = error
    counts, notes = sender.counts, sender.notes
    if outbox.repeated_rows:
        notes.append(f"Left out as repeats of others: {counted(outbox.repeated_rows, 'row')}.")
    result = Dispatch(
        destination.name,
        outbox.sends,
        **{name: counts[name] for name in ("handed_over", "earlier", "withheld", "skipped")},
        left=sender.left,
        unknown=sender.unknown,
        rejected=sender.rejected,
        problems=[*sender.problems, *_cures(sender, stop)],
        notes=notes,
        exit_code=_exit_code(sender, stop),
    )
    if result.exit_code:
        raise PartialFailure(" ".join(result.problems), result, result.exit_code)
    return result


def _connected(settings: ServiceSettings, ledger_id: str) -> Destination:
    if isinstance(settings, KlaviyoSettings):
        return Klaviyo(settings, ledger_id)
    if isinstance(settings, BrazeSettings):
        return Braze(settings, ledger_id)
    assert isinstance(settings, WebhookSettings)
    return Webhook(settings, ledger_id)


def _cures(sender: Sender, stop: Stopped | None) -> Iterator[str]:
    if stop:
        yield str(stop)
    if quiet := sender.counts["quiet"]:
        yield (
            f"Quiet hours, dates or a later send time rule out {counted(quiet, 'send')} just now. "
            "Send again later."
        )
    if sender.unknown:
        yield (
            f"It is unknown whether {counted(len(sender.unknown), 'send')} arrived: "
            f"{listed(sender.unknown, 3)}. Look at the destination, and send again with --unknown "
            "accept or --unknown resend."
        )
    if sender.rejected:
        yield "Mend the rejected rows and send again, or drop them by `journeys cancel --unsent`."


def _exit_code(sender: Sender, stop: Stopped | None) -> int:
    if stop:
        return stop.exit_code
    if sender.left:
        return TRY_AGAIN
    return NEEDS_A_LOOK if sender.unknown or sender.rejected or sender.has_errors else 0
