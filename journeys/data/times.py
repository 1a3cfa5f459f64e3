"""A column of times, dates or numbers, as numbers that sort."""

import re

import numpy as np
import pandas as pd

from journeys.data.numbers import parse_numbers
from journeys.data.sheet import Sheet

_YEAR_LAST = re.compile(r"([0-9]{1,2})[./-] ?([0-9]{1,2})[./-] ?([0-9]{4}|[0-9]{2})(?:[ T,]+(.*))?")
_YEAR_FIRST = re.compile(r"[0-9]{4}[./-][0-9]{1,2}(?![0-9])")
_MONTH_NAME = re.compile(r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
_ZONE = re.compile(r"(?i):[0-9]{2}(?:[.,][0-9]+)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-][0-9:]{2,5})$")
_CURE = "Write a date as 2026-03-31 or 2026-03-31T09:30:00, or number the decisions."


def read_times(sheet: Sheet, name: str) -> np.ndarray:
    """Numbers as they are; dates and times as microseconds from the earliest."""
    column = sheet.columns[name]
    if pd.api.types.is_datetime64_any_dtype(column) or pd.api.types.is_timedelta64_dtype(column):
        times = _microseconds(column)
    elif pd.api.types.is_numeric_dtype(column):
        times = column.to_numpy(float, na_value=np.nan)
    else:
        texts = sheet.texts(name)
        distinct = pd.Series(texts.categories)
        first = distinct[distinct != ""].head(1)
        if any(np.isfinite(parse_numbers(first, mark)).all() for mark in ("point", "comma")):
            times = sheet.numbers(name, largest=np.finfo(float).max)
        else:
            times = _parse_dates(sheet, name, distinct, texts.codes)[texts.codes]
    sheet.refuse(np.isnan(times), name, f"is not a time. {_CURE}")
    return times


def _microseconds(times: pd.Series) -> np.ndarray:
    return ((times - times.min()) / pd.Timedelta(microseconds=1)).to_numpy(float, na_value=np.nan)


def _parse_dates(sheet: Sheet, name: str, distinct: pd.Series, codes: np.ndarray) -> np.ndarray:
    texts = distinct.tolist()
    zoned = np.array([bool(_ZONE.search(text)) for text in texts])
    if zoned.any():
        sheet.refuse(
            (~zoned & (distinct != "").to_numpy())[codes],
            name,
            "has no UTC offset, and other times have one. Give all of them one, or none.",
        )
    parts = [_YEAR_LAST.fullmatch(text) for text in texts]
    day_first = _is_day_first(sheet, name, [part for part in parts if part])
    pairs = zip(texts, parts, strict=True)
    dates = pd.Series([_year_first(part, day_first) if part else _dated(t) for t, part in pairs])
    times = pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce")
    if times.isna().any():
        # The general parser would read month 13 as a day, so it gets names and clocks only.
        worded = dates.str.contains(f"{_MONTH_NAME.pattern}|[ap]m|utc|gmt", na=False)
        numeric_day = dates.str.extract(r"^([0-9]{4}[./-][0-9]{1,2}[./-][0-9]{1,2})")[0]
        valid_day = pd.to_datetime(numeric_day, format="ISO8601", errors="coerce").notna()
        retry = times.notna() | valid_day | (worded & numeric_day.isna())
        times = pd.to_datetime(dates.where(retry), format="mixed", utc=True, errors="coerce")
    return _microseconds(times)


def _dated(text: str) -> str:
    """Text that holds no date, such as `9:30` or `now`, must not be read as today."""
    named_month = _MONTH_NAME.search(text) and re.search(r"[0-9]{4}|[0-9]+\W+\w+\W+[0-9]+", text)
    return text if _YEAR_FIRST.match(text) or named_month else ""


def _year_first(part: re.Match[str], day_first: bool) -> str:
    day, month = (part[1], part[2]) if day_first else (part[2], part[1])
    year = part[3] if len(part[3]) == 4 else ("19" if part[3] >= "69" else "20") + part[3]
    return f"{year}-{month:0>2}-{day:0>2} {part[4] or ''}".rstrip()


def _is_day_first(sheet: Sheet, name: str, parts: list[re.Match[str]]) -> bool:
    if sheet.reading.date_order:
        return sheet.reading.date_order == "day_first"
    for part in parts:
        if max(int(part[1]), int(part[2])) > 12:
            return int(part[1]) > 12
    for part in parts:
        if int(part[1]) != int(part[2]):
            sheet.refuse(
                np.asarray(sheet.texts(name) == part[0]),
                name,
                "could have the day or the month first, and no date in the column settles it. "
                "Set `data.date_order` to day_first or month_first.",
            )
    return True
