"""The `features` section: what a model may know of a customer."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from journeys.config.actions import Selection
from journeys.config.section import Duration, Name, Names, Section, as_list
from journeys.errors import quoted

MAX_FEATURES = 1_000
OTHER_KINDS = "other_kinds"  # among a feature's kinds: every one that the config does not name
_MEASURES = ("count", "days_since", "days_since_first", "sum", "mean", "last")


class History(Section):
    """One measure of a customer's events before the decision."""

    count: Names = ()
    days_since: Names = ()
    days_since_first: Names | None = None
    sum: Name | None = None
    mean: Name | None = None
    last: Name | None = None
    of: Names = ()
    action: Selection = ()
    after: Selection | None = None
    where: Annotated[dict[Name, Name], Field(min_length=1)] | None = None
    over: Duration | None = None
    half_life: Duration | None = None
    read_as: Literal["number", "category"] = Field(default="number", alias="as")

    @property
    def measure(self) -> str:
        return next(measure for measure in _MEASURES if getattr(self, measure))

    @property
    def kinds(self) -> tuple[str, ...]:
        """Empty for every kind."""
        return self.count or self.days_since or self.days_since_first or self.of

    @property
    def column(self) -> str | None:
        return self.sum or self.mean or self.last

    @property
    def grows_with_time(self) -> bool:
        """No window bounds it, so it passes any range that was seen."""
        return not (self.over or self.mean or self.last)

    @model_validator(mode="after")
    def _has_one_measure(self) -> Self:
        if len([measure for measure in _MEASURES if getattr(self, measure)]) != 1:
            raise ValueError(f"give exactly one of {', '.join(_MEASURES)}")
        if self.of and not self.column:
            raise ValueError(f"`{self.measure}` names the kinds of event itself: remove `of`")
        if self.half_life and (self.over or not (self.count or self.sum)):
            raise ValueError("`half_life` goes with `count` or `sum`, in place of `over`")
        if self.read_as == "category" and not self.last:
            raise ValueError("only `last` can be a category: remove `as`")
        return self


class Features(Section):
    numbers: Names = ()
    categories: Names = ()
    history: dict[Name, History] | None = None
    calendar: Annotated[tuple[Literal["weekday", "hour"], ...], BeforeValidator(as_list)] = ()
    _running: tuple[str, ...] = PrivateAttr(())

    @property
    def running(self) -> tuple[str, ...]:
        """The numbers that come with actions' durations. Each is 0 in a table that lacks it."""
        return self._running

    def with_running(self, names: tuple[str, ...]) -> Self:
        features = self.model_copy()
        features._running = names
        return features

    @property
    def derived(self) -> dict[str, str]:
        """The features that are computed from events, each a "number" or a "category"."""
        history = {name: feature.read_as for name, feature in (self.history or {}).items()}
        return history | {
            name: "number" if name == "hour" else "category" for name in self.calendar
        }

    @property
    def fading(self) -> set[str]:
        return {name for name, feature in (self.history or {}).items() if feature.half_life}

    @property
    def all_numbers(self) -> tuple[str, ...]:
        derived = (name for name, of in self.derived.items() if of == "number")
        return (*self.numbers, *derived, *self.running)

    @property
    def all_categories(self) -> tuple[str, ...]:
        return self.categories + tuple(name for name, of in self.derived.items() if of != "number")

    @property
    def names(self) -> tuple[str, ...]:
        return self.all_numbers + self.all_categories

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        listed = (*self.numbers, *self.categories, *(self.history or ()), *self.calendar)
        if len(listed) > MAX_FEATURES:
            raise ValueError(f"there are more than {MAX_FEATURES:,} features: list fewer")
        for name, count in Counter(listed).items():
            if count > 1:
                raise ValueError(f"{quoted(name)} is listed twice: list each feature once")
        return self
