"""Cells as text: tidying, the spellings of "missing", and forgiving matches of names and values."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vae_tf.schema.description import Table

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "?", "#N/A", "<NA>", "\\N")
# These can be real categories ("None" for a garage), but never a number or a date.
MISSING_NUMBER = (
    *("None", "none", "NONE", "na", "Na", "n.a.", "N.A.", "Null", "nil", "NaT", "missing"),
    *("Missing", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "."),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
WHOLE_WITH_POINT = r"^(-?\d+)\.0+$"
# How a spreadsheet formula starts. An apostrophe before it marks the cell as text.
FORMULA = r"[=+\-@\t\r]"
_MARKED_AS_TEXT = f"^'({FORMULA})"
_PADDING = " \t\r\n\0\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"


def missing_spellings(table: Table, numeric: bool) -> pa.Array:
    usual = MISSING + MISSING_NUMBER if numeric else MISSING
    return pa.array(["", *({*usual, *table.missing} - {*table.not_missing})], pa.string())


def to_arrow(cells: pd.Series | np.ndarray | list) -> pa.Array:
    """One column, typed if its cells share a type and as text otherwise."""
    if not isinstance(cells, list) and cells.dtype != object:
        return contiguous(pa.array(cells, from_pandas=True))
    if pd.api.types.infer_dtype(cells, skipna=True) == "string":
        return contiguous(pa.array(cells, pa.string(), from_pandas=True))
    cells = [None if pd.isna(cell) is True else cell for cell in cells]
    types = {type(cell) for cell in cells if cell is not None}
    if types <= {int, float} or (len(types) == 1 and not types & {list, tuple, dict, np.ndarray}):
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError):
            pass  # Integers beyond 64 bits, and objects that Arrow does not know.
    return pa.array([cell_text(cell) for cell in cells], pa.string())


def cell_text(cell: object) -> str | None:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return None if cell is None else str(cell)


def contiguous(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def is_text(cells: pa.Array) -> bool:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def as_text(cells: pa.Array) -> pa.Array:
    """Any column as trimmed text, with "" for null. Whole numbers have no point."""
    if pa.types.is_dictionary(cells.type):
        return pc.fill_null(as_text(cells.dictionary).take(cells.indices), "")
    if pa.types.is_floating(cells.type):
        cells = pa.array(cells.to_numpy(zero_copy_only=False).astype(np.float64), from_pandas=True)
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**62))
        integers = pc.if_else(whole, cells, 0.0).cast(pa.int64())
        cells = pc.if_else(whole, integers.cast(pa.string()), cells.cast(pa.string()))
    elif pa.types.is_boolean(cells.type):
        cells = pc.if_else(cells, "True", "False")
    elif not is_text(cells) and not pa.types.is_integer(cells.type):
        cells = pa.array([cell_text(cell) for cell in cells.to_pylist()], pa.string())
    return pc.utf8_trim(pc.fill_null(cells.cast(pa.string()), ""), _PADDING)


def tidy(cells: pa.Array, missing: pa.Array) -> pa.Array:
    """Text in which equal-looking values are equal, with "" for every spelling of missing."""
    text = pc.replace_substring_regex(as_text(cells), _MARKED_AS_TEXT, r"\1")
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        composed = (unicodedata.normalize("NFC", cell) for cell in text.to_pylist())
        text = pa.array([cell.replace("\N{NO-BREAK SPACE}", " ") for cell in composed], pa.string())
    return pc.if_else(pc.is_in(text, missing), "", text)


def as_categories(cells: pa.Array, known: Sequence[str], missing: pa.Array) -> pa.DictionaryArray:
    """Tidy text, in which another spelling of a known category becomes that category."""
    if not pa.types.is_dictionary(cells.type) or cells.null_count:
        cells = pc.dictionary_encode(cells if _is_plain_text(cells) else as_text(cells))
    values = tidy(cells.dictionary, missing).to_pylist()
    if known:
        matches = match(set(values) - {"", *known}, known, fold_value)
        values = [matches.get(value, value) for value in values]
    return pa.DictionaryArray.from_arrays(cells.indices, pa.array(values, pa.string()), safe=False)


def _is_plain_text(cells: pa.Array) -> bool:
    return cells.type == pa.string() and not cells.null_count


# A column's categories are folded again for every block of rows.
@lru_cache(maxsize=2**16)
def fold_value(value: str) -> str:
    """What stays of a category when letter case, a full stop, and 1 against 1.0 do not count."""
    folded = unicodedata.normalize("NFKC", value).casefold().removesuffix(".")
    return {"true": "1", "false": "0"}.get(folded) or re.sub(WHOLE_WITH_POINT, r"\1", folded)


def fold_name(name: str) -> str:
    name = re.sub(_MARKED_AS_TEXT, r"\1", name)
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def match(
    wanted: Iterable[str], found: Iterable[str], fold: Callable[[str], str]
) -> dict[str, str]:
    """For each wanted text, the one found text that folds to the same, if there is just one."""
    folded: dict[str, list[str]] = {}
    for text in found:
        folded.setdefault(fold(text), []).append(text)
    candidates = ((text, folded.get(fold(text), [])) for text in wanted)
    return {text: matches[0] for text, matches in candidates if len(matches) == 1}


def match_names(wanted: Iterable[str], found: Iterable[str]) -> dict[str, str]:
    """Which found column stands for each wanted one. Those without a match are left out."""
    wanted, found = set(wanted), set(found)
    exact = {name: name for name in wanted & found}
    return exact | match(wanted - found, found - wanted, fold_name)


def column_names(header: Iterable[object]) -> list[str]:
    """Trimmed and distinct: an unnamed third column is `column2`, and a second `age` is `age_2`."""
    names = [
        unicodedata.normalize("NFC", cell_text(cell) or "").strip(_PADDING) or f"column{position}"
        for position, cell in enumerate(header)
    ]
    taken, seen = set(names), set()
    for position, name in enumerate(names):
        if name in seen:
            copy = 2
            while f"{name}_{copy}" in taken:
                copy += 1
            names[position] = f"{name}_{copy}"
            taken.add(names[position])
        seen.add(name)
    return names
