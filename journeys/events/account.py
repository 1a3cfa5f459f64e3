"""Where an event log's rows went, in counts and in plain sentences."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from journeys.config import DAY, Config, microseconds
from journeys.errors import InputError, counted, listed, quoted
from journeys.events.clock import Clock
from journeys.events.timelines import Census

_MANY = 20  # events


def is_catch_all(busiest: int, rows: int, ids: int) -> bool:
    """Whether the busiest id has too many of the rows to be one person."""
    return ids > 1 and busiest > max(0.01 * rows, 25 * (rows - busiest) / (ids - 1))


@dataclass(frozen=True)
class Account:
    config: Config
    tally: Counter[str]
    earliest: int
    latest: int
    absent_kinds: list[str]
    other_kinds: list[str]
    census: Census

    def refuse_unusable(self) -> None:
        tally, schedule = self.tally, Clock.of(self.config.data).schedule
        late = tally["sends_late"]
        sends = late + tally["sends_taken"] + tally["sends_extra"]
        is_many = (late >= 5 and late > sends / 2) or (late >= 50 and late > sends / 5)
        if is_many and not schedule.late_sends:
            raise InputError(
                f"{late:,} of {sends:,} sends came more than {schedule.send_within} after their "
                "decision, and would be read as sending nothing. Move `data.schedule` to when you "
                "really send (`from`, `at`, or `every: 1d`); or lengthen `send_within`, if they "
                "were settled at the decision; or add `late_sends: history`, if they are reactions."
            )
        if not tally["decisions"]:
            raise InputError(
                "nobody has a decision: no customer exists at a scheduled time whose period the "
                "log covers. Check `data.schedule`, or list the customers in `data.customers`."
            )

    def headline(self) -> str:
        tally = self.tally
        return (
            f"{counted(tally['events'], 'event')} gave {counted(tally['decisions'], 'decision')} "
            f"for {counted(tally['customers'], 'customer')}, {tally['sends_taken']:,} of them "
            "with a send."
        )

    def remarks(self) -> Iterator[str]:
        schedule = Clock.of(self.config.data).schedule
        sentences = {
            "anonymous": "Events with no customer, left out",
            "ignored": "Events of ignored customers, left out",
            "kindless": "Rows with no kind of event, left out",
            "after_until": "Events from `until` on, left out",
            "repeats": "Events with a repeated id, counted once",
            "unlisted": "Customers who are not in the customers' file, with attributes missing",
            "sends_extra": "Further sends at a decision, kept as history (the first is the action)",
            "reminders": "Sends of an action that was still running, kept as history at no cost",
            "sends_late": f"Sends over {schedule.send_within} after a decision, kept as history",
            "sends_outside": "Sends to someone with no decision then, kept as history",
            "unattributed": "Amounts outside the attribution window, credited to no decision",
            "refunds_unmatched": "Refunds whose order is not in the log, taken off where they fall",
        }
        for key, sentence in sentences.items():
            if self.tally[key]:
                yield f"{sentence}: {self.tally[key]:,}."
        yield from self._about_coverage()
        if self.absent_kinds:
            yield f"No event is of the kind {listed(self.absent_kinds)}."
        if self.other_kinds:
            yield f"Kinds that the config does not name, worth nothing: {listed(self.other_kinds)}."

    def _about_coverage(self) -> Iterator[str]:
        clock = Clock.of(self.config.data)
        if clock.schedule.triggers:
            last = clock.until - microseconds(str(clock.schedule.ends_after))
            yield f"Triggers after {clock.text(last)} are too recent to judge, so are left out."
        elif (last := int(clock.bounds[-1])) < clock.until:
            yield f"The period from {clock.text(last)} is left out: the log covers only part of it."

    def warnings(self) -> Iterator[str]:
        """Signs that the table will mislead."""
        clock, tally = Clock.of(self.config.data), self.tally
        events = max(tally["events"], 1)
        if is_catch_all(theirs := self.census.busiest_events, events, self.census.ids):
            yield (
                f"The id {quoted(self.census.busiest)} has {theirs / events:.0%} of the "
                "events. If it stands for many people, add it to `data.ignore_customers`."
            )
        if (copies := tally["copies"]) >= max(_MANY, 0.05 * tally["paying"]):
            yield (
                f"{copies:,} of {tally['paying']:,} events with a reward are equal to another, and "
                "each counts. If exports overlap, name a column of ids in `data.event_id`."
            )
        sent = tally["sends_taken"] / max(tally["decisions"], 1)
        if not tally["rewards_of_sends"] and sent * tally["rewards"] >= _MANY:
            yield "No reward ever follows a send. Check that all files use the same customer ids."
        early = tally["rewards_before_send"]
        if early > 0.02 * tally["rewards_of_sends"]:
            yield (
                f"{early:,} of {tally['rewards_of_sends']:,} rewards come before their send, which "
                "cannot have caused them and may be a reaction. Move the schedule closer to the "
                "sends, or shorten `send_within`; check that all files share a time zone."
            )
        gap = max(DAY, 20 * (self.latest - self.earliest) // events)
        if clock.until - self.latest > gap:
            yield (
                f"The last event is at {clock.text(self.latest)}, but `until` says that the log is "
                f"complete to {clock.text(clock.until)}. The time between earns nothing."
            )
