"""Dates and times to and from seconds since 1970. A time without a zone counts as UTC."""

import contextlib

import numpy as np
import pandas as pd
import pyarrow as pa

from vae_tf.schema import numerals
from vae_tf.schema.description import Spelling

EPOCH_FORMAT = "%s"
ISO_DAY = "%Y-%m-%d"
DAY = 86_400.0
_MICROSECONDS = 1e6


def parse(text: pa.Array, date_format: str | None) -> np.ndarray:
    """Text in the given format or in ISO 8601; NaN for a null and for anything else."""
    if date_format is None or date_format.startswith(ISO_DAY):
        with contextlib.suppress(pa.ArrowInvalid):
            return from_typed(text.cast(pa.timestamp("us")))
    seconds = parse_exactly(text, date_format or "ISO8601")
    rest = np.flatnonzero(np.isnan(seconds))
    others = text.take(rest)
    # ISO 8601 allows a bare year, which in a date column is more likely some other number.
    is_iso = others.to_pandas().str.match(r"\d{4}-\d\d-\d\d", na=False).to_numpy(bool)
    seconds[rest[is_iso]] = parse_exactly(others.filter(is_iso), "ISO8601")
    return seconds


def parse_exactly(text: pa.Array, date_format: str) -> np.ndarray:
    if date_format == EPOCH_FORMAT:
        return numerals.parse(text, Spelling()).copy()
    moments = pd.to_datetime(text.to_pandas(), format=date_format, errors="coerce", utc=True)
    seconds = from_typed(pa.array(moments))
    return seconds % DAY if is_time_of_day(date_format) else seconds


def from_typed(cells: pa.Array) -> np.ndarray:
    """Arrow's dates, timestamps, times of day and durations."""
    if pa.types.is_time(cells.type):
        unit = pa.time64("us")
    elif pa.types.is_duration(cells.type):
        unit = pa.duration("us")
    else:
        unit = pa.timestamp("us", getattr(cells.type, "tz", None))
    ticks = cells.cast(unit, safe=False).cast(pa.int64())
    return ticks.to_numpy(zero_copy_only=False) / _MICROSECONDS


def is_time_of_day(date_format: str | None) -> bool:
    if date_format is None or not date_format.startswith(("%H", "%I")):
        return False
    return "%d" not in date_format


def step(seconds: np.ndarray) -> float | None:
    """The coarsest of day, hour, minute and second of which all values are multiples."""
    return next((unit for unit in (DAY, 3600.0, 60.0, 1.0) if not (seconds % unit).any()), None)


def to_moments(seconds: pd.Series, date_step: float | None) -> pd.Series:
    if date_step:
        seconds = (seconds / date_step).round() * date_step
    ticks = pa.array((seconds * _MICROSECONDS).round(), from_pandas=True).cast(pa.int64())
    moments = ticks.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
    return pd.Series(moments, index=seconds.index, name=seconds.name)


def spell(seconds: pd.Series, date_format: str | None, date_step: float | None) -> pd.Series:
    if date_format == EPOCH_FORMAT:
        decimals = 0 if date_step else 6
        return seconds.map(lambda value: numerals.spell(value, decimals, Spelling()))
    time = "" if date_step == DAY else " %H:%M:%S" if date_step else " %H:%M:%S.%f"
    moments = to_moments(seconds, date_step).dt.tz_localize("UTC")
    return moments.dt.strftime(date_format or ISO_DAY + time)
