"""A column of dates, times or numbers, as numbers that sort."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from journeys.config import microseconds
from journeys.data.numbers import parse_numbers
from journeys.data.sheet import Doubtful, Sheet

_YEAR_LAST = (
    r"^(?P<a>\d{1,2})[./-] ?(?P<b>\d{1,2})[./-] ?(?P<year>\d{4}|\d{2})(?:[ T,]+(?P<clock>.*))?$"
)
_NUMERIC_DAY = r"^\d{4}[./-]\d{1,2}(?:\D|$)"
_MONTH = r"(?i)(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_WHOLE_DATE = r"\d{4}|\d+\W+\w+\W+\d+"
_ZONE = r"(?i):\d{2}(?:[.,]\d+)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-][\d:]{2,5})$"
_CLOCKS = ("ISO8601", "%Y-%m-%d %I:%M:%S %p", "%Y-%m-%d %I:%M %p")
_EPOCH_SECONDS = (631_152_000, 4_102_444_800)  # 1990 to 2100: no two units overlap in this span
_LATEST = 9e18


class Times(NamedTuple):
    values: np.ndarray  # NaN where blank
    are_dates: bool  # then the values are microseconds since 1970; else the column's own numbers


def read_times(sheet: Sheet, name: str, zone: str | None = None, blanks: bool = False) -> Times:
    """A time with no offset is in `zone`, or in UTC."""
    column = sheet.columns[name]
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind in "Mm":
        column = pa.array(column).to_pandas(date_as_object=False)
    if pd.api.types.is_timedelta64_dtype(column):
        times = Times(_microseconds(column + pd.Timestamp(0), None), are_dates=True)
    elif pd.api.types.is_datetime64_any_dtype(column):
        times = Times(_microseconds(column, zone), are_dates=True)
    elif pd.api.types.is_numeric_dtype(column):
        times = Times(sheet.numbers(name), are_dates=False)
    else:
        codes, distinct = pd.factorize(column.astype(str).where(column.notna(), ""))
        texts = pd.Series(distinct, dtype=str).str.replace("[\\s\u00a0\u202f]+", " ", regex=True)
        texts = texts.str.strip()
        first = texts[texts != ""].head(1)
        if any(np.isfinite(parse_numbers(first, mark)).all() for mark in ("point", "comma")):
            times = Times(sheet.numbers(name), are_dates=False)
        else:
            times = Times(_parse_dates(sheet, name, texts, codes, zone)[codes], are_dates=True)
    unread = np.isnan(times.values)
    sheet.refuse(
        unread & np.asarray(sheet.texts(name) != "") if blanks else unread,
        name,
        "is not a time. Write a date as 2026-03-31 or 2026-03-31T09:30:00.",
    )
    return times


def read_moments(
    sheet: Sheet, name: str, unit: str | None, zone: str | None, blanks: bool = False
) -> np.ndarray:
    """Microseconds since 1970. Numbers need a `unit`, unless they can only be one kind of date."""
    values, are_dates = read_times(sheet, name, zone, blanks)
    if are_dates:
        return values
    if unit:
        moments = (values * microseconds(unit)).round()
        sheet.refuse(np.abs(moments) > _LATEST, name, "is too far off. Check `data.time_unit`.")
        return moments
    unknown = ~np.isnan(values)
    if size := _epoch_unit(values[unknown]):
        return (values * size).round()
    if ((values >= 1900_00_00) & (values < 2200_00_00) & (values % 1 == 0))[unknown].all():
        digits = pd.Series(values).astype("Int64").astype(str)
        values = _microseconds(pd.to_datetime(digits, format="%Y%m%d", errors="coerce"), zone)
        unknown &= np.isnan(values)
    cure = "Write it as a date, or say how long 1 is in `data.time_unit`, such as 1d."
    sheet.refuse(unknown, name, f"is a number. {cure}")
    return values


def _epoch_unit(values: np.ndarray) -> float | None:
    """In microseconds, if these can only be times since 1970."""
    for size in (1e6, 1e3, 1, 1e-3):
        seconds = values * size / 1e6
        if ((seconds >= _EPOCH_SECONDS[0]) & (seconds < _EPOCH_SECONDS[1])).all():
            return size
    return None


def days_of(times: Times, unit: str | None, zone: str | None) -> np.ndarray:
    """Each time's day in the zone. Numbers of no known unit are their own days."""
    values, are_dates = times
    if not (size := 1 if are_dates else microseconds(unit) if unit else _epoch_unit(values)):
        return values
    wall_clock = local((values * size).clip(-_LATEST, _LATEST), zone).dt.tz_localize(None)
    return wall_clock.to_numpy().astype("datetime64[D]").astype(float)


def local(moments: np.ndarray, zone: str | None) -> pd.Series:
    """Microseconds since 1970 as times in the zone; with none, as plain times."""
    times = pd.Series(moments.astype("datetime64[us]"))
    return times.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else times


def in_zone(times: pd.Series, zone: str | None) -> pd.Series:
    """An hour that the clocks repeat is its first pass; one that they skip moves forward."""
    if times.dt.tz is not None:
        return times
    return times.dt.tz_localize(
        zone or "UTC", ambiguous=np.ones(len(times), bool), nonexistent="shift_forward"
    )


def _microseconds(times: pd.Series, zone: str | None) -> np.ndarray:
    since = in_zone(times, zone).dt.as_unit("us") - pd.Timestamp(0, tz="UTC").as_unit("us")
    return (since / pd.Timedelta(microseconds=1)).to_numpy(float, na_value=np.nan).round()


def _parse_dates(
    sheet: Sheet, name: str, texts: pd.Series, codes: np.ndarray, zone: str | None
) -> np.ndarray:
    zoned = texts.str.contains(_ZONE).to_numpy(bool)
    if not zone and (filled := (texts != "").to_numpy()).any():
        style = sheet.settled.setdefault(f"{name}: offsets", str(zoned.any()))
        sheet.refuse(
            ((zoned != (style == "True")) & filled)[codes],
            name,
            "is among times with a UTC offset and times with no UTC offset. Give them all one, or "
            "say in the model's `data.time_zone` where those without one are.",
        )
    texts = _year_first(sheet, name, texts, codes)
    texts = texts.str.replace(r"(?i) ?(?:utc|gmt)$", "Z", regex=True)
    moments = np.full(len(texts), np.nan)

    def parse(rows: np.ndarray, layout: str) -> None:
        for with_offset in (False, True):
            if (part := rows & (zoned == with_offset) & np.isnan(moments)).any():
                times = pd.to_datetime(texts[part], format=layout, utc=with_offset, errors="coerce")
                moments[part] = _microseconds(times, zone)

    for layout in _CLOCKS:
        parse(texts.str.contains(_NUMERIC_DAY).to_numpy(bool), layout)
    # The general parser takes month 13 for a day, and a bare clock for today, so it gets only
    # whole dates that name their month.
    parse((texts.str.contains(_MONTH) & texts.str.contains(_WHOLE_DATE)).to_numpy(bool), "mixed")
    return moments


def _year_first(sheet: Sheet, name: str, texts: pd.Series, codes: np.ndarray) -> pd.Series:
    """Rewrites `31/03/26` and `03/31/2026` as `2026-03-31`."""
    matches = pc.extract_regex(pa.array(texts, pa.string()), _YEAR_LAST)
    found = np.asarray(matches.is_valid())
    if not found.any():
        return texts
    a, b, year, clock = (field.to_pandas().astype(str) for field in matches.drop_null().flatten())
    first, second = a.astype(int).to_numpy(), b.astype(int).to_numpy()
    if (telling := np.maximum(first, second) > 12).any():
        shown = "day_first" if first[telling.argmax()] > 12 else "month_first"
        sheet.settled.setdefault(f"{name}: order", shown)
    order = sheet.reading.date_order or sheet.settled.get(f"{name}: order")
    if not order:
        doubtful = found.copy()
        doubtful[found] = first != second
        sheet.refuse(
            doubtful[codes],
            name,
            "could have the day or the month first, and no date in the column settles it. "
            "Set `data.date_order` (for `record`, --date-order) to day_first or month_first.",
            Doubtful,
        )
    day, month = (b, a) if order == "month_first" else (a, b)
    year = year.where(year.str.len() == 4, ("20" + year).where(year < "69", "19" + year))
    dates = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + " " + clock
    texts = texts.copy()
    texts[found] = dates.str.rstrip().to_numpy()
    return texts
