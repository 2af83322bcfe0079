"""Whether each column of text holds numbers, dates or words, and how it spells them."""

import re
import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from vae_tf.errors import InputError
from vae_tf.schema import Column, Table, cells, dates, numerals, text
from vae_tf.schema.description import Spelling

from .base import Request

# Above this share of numbers or dates, the other cells are mistakes and not categories.
NEARLY_ALL = 0.95
_CELLS_LOOKED_AT = 5_000
_DATE_EXAMPLES = 12
# Thousands to some readers, and three decimals to others.
_AMBIGUOUS = r"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"
_DECIMAL = r"^[+-]?[\d' {other}]*[{mark}]\d+([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d*)?$"
# What pandas does not guess: years of two digits, and times of day.
_OTHER_DATE_FORMATS = (
    *(
        day + time
        for day in ("%d/%m/%y", "%m/%d/%y", "%d.%m.%y")
        for time in ("", " %H:%M", " %H:%M:%S")
    ),
    *("%d-%b-%y", "%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"),
)

Mark = Literal[".", ","]
_OTHER_MARK: dict[Mark, Mark] = {".": ",", ",": "."}


@dataclass(frozen=True)
class Content:
    holds: Literal["numbers", "dates", "words"]
    spelling: Spelling = Spelling()  # noqa: RUF009


def find_contents(
    columns: dict[str, pa.Array], table: Table, request: Request
) -> dict[str, Content]:
    """`table` gives the spellings of missing and, for a later input, what each column holds."""
    known = {column.name: column for column in table.columns}
    missing = text.missing_spellings(table, numeric=True)
    words = {name: _some_words(c, missing) for name, c in columns.items() if text.is_text(c)}
    signs = {name: _signs(values) for name, values in words.items()}
    marks = {name: _decimal_mark(numerals.bare(words[name], signs[name])) for name in words}
    file_marks = set(filter(None, marks.values()))
    file_mark = file_marks.pop() if len(file_marks) == 1 else None
    contents = {}
    for name, column in columns.items():
        if name in words:
            mark = request.config.decimal if name not in known else None
            mark = mark or marks[name] or file_mark
            contents[name] = _content(
                name, words[name], signs[name], mark, known.get(name), request
            )
        else:
            contents[name] = _typed_content(name, column, request)
    return contents


def _typed_content(name: str, column: pa.Array, request: Request) -> Content:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary
    if pa.types.is_time(column.type):
        return Content("dates", Spelling(date_format="%H:%M:%S"))
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return Content("dates")
    if pa.types.is_boolean(column.type):
        return Content("words")
    if not cells.is_number(column) and not pa.types.is_duration(column.type):
        return Content("words")
    if request.config.kinds.get(name) == "date":
        return _numeric_dates(name, text.as_text(column.drop_null()), request)
    return Content("numbers")


def _some_words(column: pa.Array, missing: pa.Array) -> pa.Array:
    """Filled cells from all over the column."""
    for stride in (len(column) // _CELLS_LOOKED_AT + 1, 1):
        words = text.as_text(column.take(np.arange(0, len(column), stride)))
        words = words.filter(pc.invert(pc.is_in(words, missing)))
        if len(words) >= _CELLS_LOOKED_AT // 10:
            break
    return words


def _signs(words: pa.Array) -> Spelling:
    first = words[0].as_py() if len(words) else ""
    found = re.fullmatch(r"[+-]?([$€£¥₹] ?)?[+-]?[\d.,' ]*?\d(\s?[%$€£])?", first)
    return Spelling(prefix=found[1] or "", suffix=found[2] or "") if found else Spelling()


def _matching(words: pa.Array, pattern: str, mark: Mark) -> pa.Array:
    return words.filter(
        pc.match_substring_regex(words, pattern.format(mark=mark, other=_OTHER_MARK[mark]))
    )


def _decimal_mark(words: pa.Array) -> Mark | None:
    """The mark that more of these numbers prove to be the decimal one."""
    proofs = {}
    for mark, other in _OTHER_MARK.items():
        with_mark = words.filter(pc.match_substring(words, mark))
        ambiguous = len(_matching(with_mark, _AMBIGUOUS, mark))
        decimals = len(_matching(with_mark, _DECIMAL, mark)) - ambiguous
        # 1,234,567 proves that the comma is not the decimal mark.
        grouped = words.filter(pc.greater(pc.count_substring(words, other), 1))
        proofs[mark] = decimals + len(_matching(grouped, _THOUSANDS, mark))
    best = max(proofs, key=proofs.__getitem__)
    # Dates such as 31.01.2024 fit the pattern of a decimal comma's absence, never its presence.
    return best if proofs[best] else None


def _content(
    name: str,
    words: pa.Array,
    signs: Spelling,
    mark: Mark | None,
    known: Column | None,
    request: Request,
) -> Content:
    """`known` is the training column, when these are the cells of a later input."""
    config, findings = request.config, request.findings
    kind = known.kind if known else config.kinds.get(name)
    if known and not len(words):
        return Content("dates" if kind == "date" else "numbers", known.spelling)
    if not len(words) or kind in ("id", "text"):
        return Content("numbers" if kind in ("continuous", "count") else "words")
    decimal = mark or (known.spelling.decimal if known else ".")
    bare = numerals.bare(words, signs)
    grouped = (
        len(
            _matching(
                bare.filter(pc.match_substring(bare, _OTHER_MARK[decimal])), _THOUSANDS, decimal
            )
        )
        > 0
    )
    if known and not mark and decimal == ",":
        grouped = known.spelling.grouped
    spelling = signs.model_copy(update={"decimal": decimal, "grouped": grouped})
    share = np.isfinite(numerals.parse(words, spelling)).mean()
    if kind == "date" and share > NEARLY_ALL and not known:
        return _numeric_dates(name, words, request)
    is_number = known.numeric if known else kind in ("continuous", "count")
    if kind != "date" and (is_number or share > NEARLY_ALL):
        if not is_number and (
            pc.any(pc.match_substring_regex(words, r"^0\d+$|^\d{17,}$")).as_py()
            or (kind and share < 1)
        ):
            return Content("words")  # Codes, whose zeros or last digits a float would lose.
        if grouped and not mark and not (known and known.spelling.grouped):
            example = _matching(bare, _AMBIGUOUS, ",")[0].as_py()
            raise InputError(
                f"Column {name!r} has numbers such as {example!r}, in which the comma could mark "
                "thousands or decimals. Set data.decimal to the decimal mark, '.' or ','."
            )
        if decimal == "," and (grouped or pc.any(pc.match_substring(bare, ",")).as_py()):
            findings.guess("numbers have decimal commas", "decimal")
        if grouped:
            findings.guess(f"{name}: {_OTHER_MARK[decimal]!r} separates thousands", "decimal")
        elif not mark and len(_matching(bare, _AMBIGUOUS, ".")):
            findings.guess(f"{name}: '.' marks decimals and not thousands", "decimal")
        return Content("numbers", spelling)
    if kind in (None, "date") and (date_format := _date_format(name, words, known, request)):
        return Content("dates", Spelling(date_format=date_format))
    if kind == "date":
        return Content("dates", known.spelling if known else Spelling())
    if kind is None and share > 0.5:
        word = words.filter(~np.isfinite(numerals.parse(words, spelling)))[0].as_py()
        findings.note(
            f"{name}: {share:.0%} of the cells are numbers, but others, such as {word[:40]!r}, are "
            "not, so all are read as text. If those mean missing, list them in data.missing."
        )
    return Content("words")


def _configured_format(name: str, request: Request) -> str | None:
    formats = request.config.date_format
    return formats.get(name) if isinstance(formats, dict) else formats


def _numeric_dates(name: str, words: pa.Array, request: Request) -> Content:
    is_calendar = pc.all(pc.match_substring_regex(words, r"^[12]\d{3}[01]\d[0-3]\d$")).as_py()
    usual = "%Y%m%d" if is_calendar else dates.EPOCH_FORMAT
    return Content("dates", Spelling(date_format=_configured_format(name, request) or usual))


def _date_format(name: str, words: pa.Array, known: Column | None, request: Request) -> str | None:
    if not pc.mean(pc.match_substring_regex(words[:200], r"\d").cast(pa.int8())).as_py() > 0.5:
        return None
    preferred = known.spelling.date_format if known else _configured_format(name, request)
    candidates = dict.fromkeys([preferred] if preferred else [])
    examples = [word[:50] for word in words[:: len(words) // _DATE_EXAMPLES + 1].to_pylist()]
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(w, first) for w in examples for first in (False, True)]
    for guess in filter(None, guesses):
        # Nobody writes the year, then the day, then the month.
        if "%Y" in guess and re.search("%[mbB]", guess) and not re.match("%Y.?%d", guess):
            candidates[guess] = None
    if not any(guesses) or not candidates:
        if any(re.match(r"\d\d?([/.:]\d\d?|-[A-Za-z]{3}-)", word) for word in examples):
            candidates |= dict.fromkeys(_OTHER_DATE_FORMATS)
    if any("%Y" in form for form in candidates) and not any(guesses):
        candidates |= dict.fromkeys(_OTHER_DATE_FORMATS)
    try:
        parsed = {form: dates.parse(words, form) for form in candidates}
    except (ValueError, re.error) as error:
        raise InputError(
            f"data.date_format {preferred!r} is no strftime format: {error}"
        ) from error
    shares = {form: np.isfinite(seconds).mean() for form, seconds in parsed.items()}
    best = max(shares.values(), default=0.0)
    if best <= NEARLY_ALL and not (best and (known or request.config.kinds.get(name) == "date")):
        return None
    if preferred and shares[preferred] >= (best if known else NEARLY_ALL):
        return preferred
    fitting = [form for form, share in shares.items() if share == best]
    # Dates with dots have the day first everywhere.
    fitting = [form for form in fitting if not form.startswith("%m.")] or fitting
    first, *others = fitting
    for other in others:
        differs = np.flatnonzero(np.nan_to_num(parsed[first] - parsed[other]))
        if len(differs):
            raise InputError(
                f"Column {name!r} has dates such as {words[differs[0]].as_py()!r}, in which the "
                f"day could come first or second. Set data.date_format to {first!r} or {other!r}."
            )
    if not first.startswith("%Y-%m-%d"):
        request.findings.guess(f"{name}: dates are written {first}", "date_format")
    return first
