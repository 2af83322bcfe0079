"""The format of a column of dates. pandas proposes formats, and the cells decide between them."""

import re
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from vae_tf.errors import InputError
from vae_tf.schema import dates

from .base import NEARLY_ALL, Request

_EXAMPLES = 12
# What pandas does not propose: years of two digits, and times of day.
_DAYS = ("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y")
_TIMES = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_SHORT_FORMATS = (*_DAYS, *(f"{d} {t}" for d in _DAYS for t in _TIMES), *_TIMES, "%H:%M:%S.%f")
_SHORT_START = re.compile(r"\d\d?([/.]\d\d?[/.]\d\d\b|:\d\d|-[A-Za-z]{3}-\d\d\b)")


def find_date_format(
    name: str, words: pa.Array, request: Request, is_sure: bool = False, trained: str | None = None
) -> str | None:
    """None if these are no dates. With `is_sure` they are, and the best format will do."""
    preferred = [form for form in (trained, _configured(name, request)) if form]
    parsed = {form: _parse(words, form) for form in dict.fromkeys([*preferred, *_proposed(words)])}
    shares = {
        form: np.isfinite(seconds).sum() / max(len(words), 1) for form, seconds in parsed.items()
    }
    best = max(shares.values(), default=0.0)
    if best <= (0.0 if is_sure else NEARLY_ALL):
        return None
    # A configured format stands even against a few cells, which are then named as mistakes.
    enough = best if request.expected else min(best, NEARLY_ALL)
    if chosen := next((form for form in preferred if shares[form] >= enough), None):
        return chosen
    fitting = [form for form, share in shares.items() if share == best]
    # Dates with dots have the day first everywhere.
    first, *others = [form for form in fitting if not form.startswith("%m.")] or fitting
    for other in others:
        differing = np.flatnonzero(np.nan_to_num(parsed[first] - parsed[other]))
        if len(differing):
            raise InputError(
                f"Column {name!r} has dates such as {words[differing[0]].as_py()!r}, in which the "
                f"day could come first or second. Set data.date_format to {first!r} or {other!r}."
            )
    if not first.startswith(dates.ISO_DAY):
        request.findings.guess(f"{name}: dates are written {first}", "date_format")
    return first


def numeric_date_format(name: str, words: pa.Array, request: Request) -> str:
    """For numbers that the config calls dates: 20240131, or else seconds since 1970."""
    is_calendar = pc.all(pc.match_substring_regex(words, r"^[12]\d{3}[01]\d[0-3]\d$")).as_py()
    found = _configured(name, request) or ("%Y%m%d" if is_calendar else dates.EPOCH_FORMAT)
    request.findings.guess(f"{name}: dates are written {found}", "date_format")
    return found


def _configured(name: str, request: Request) -> str | None:
    formats = request.config.date_format
    return formats.get(name) if isinstance(formats, dict) else formats


def _proposed(words: pa.Array) -> list[str]:
    examples = words[:: len(words) // _EXAMPLES + 1].to_pylist()
    examples = [word for word in examples if len(word) < 50 and re.search(r"\d", word)]
    with warnings.catch_warnings(action="ignore"):
        guesses = [
            guess_datetime_format(w, first) or "" for w in examples for first in (False, True)
        ]
    # A date has a year and a month, and nobody writes the day between them.
    whole = [
        g for g in guesses if "%Y" in g and re.search("%[mbB]", g) and not re.match("%Y.?%d", g)
    ]
    return [*whole, *(_SHORT_FORMATS if any(map(_SHORT_START.match, examples)) else ())]


def _parse(words: pa.Array, date_format: str) -> np.ndarray:
    try:
        return dates.parse(words, date_format)
    except (ValueError, re.error) as error:
        raise InputError(
            f"data.date_format {date_format!r} is no strftime format: {error}"
        ) from error
