"""The keys that say how a file writes its times."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from pydantic import field_validator

from journeys.config.section import Duration, Name, Reading
from journeys.errors import quoted

_SAMPLE = datetime(2026, 11, 23, 17, 45, tzinfo=UTC)


class Timing(Reading):
    time_format: Name | None = None
    time_unit: Duration | None = None
    time_zone: Name | None = None

    def within(self, outer: "Timing") -> "Timing":
        """These keys, and for the rest those of `outer`."""
        keys = set(Timing.model_fields)
        inherited = outer.model_dump(include=keys - ({"time_format"} if self.time_unit else set()))
        return Timing(**inherited | self.model_dump(include=keys, exclude_none=True))

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (LookupError, ValueError, OSError):
            raise ValueError(
                f"{quoted(name)} is not a time zone: use a name such as Europe/Paris"
            ) from None

    @field_validator("time_format")
    @classmethod
    def _keeps_a_time(cls, layout: str) -> str:
        """`%M` for the month, or `%I` with no `%p`, would read every time wrongly."""
        if layout.lower() == "excel":
            return "excel"
        try:
            read = datetime.strptime(_SAMPLE.strftime(layout), layout)
        except (ValueError, re.error):
            read = datetime.min
        if (read.year, read.month) != (2026, 11) or read.hour not in (0, 17):
            raise ValueError(
                f"{quoted(layout)} is not a format of times: write `excel`, or a pattern for "
                "Python's strptime, such as '%d/%m/%Y %H:%M' or '%m/%d/%y %I:%M %p'"
            )
        return layout
