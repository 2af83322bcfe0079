"""Users' cells to a table's raw values (float64 with NaN, or text with ""), and back."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vae_tf.errors import InputError
from vae_tf.schema import dates, numerals, text
from vae_tf.schema.description import Column, Spelling, Table


def conform(frame: pd.DataFrame | np.ndarray, table: Table) -> pd.DataFrame:
    """The modelled columns' raw values. Columns are matched by name, an array's by position."""
    if isinstance(frame, pd.DataFrame):
        names, index = text.column_names(frame.columns), frame.index
        found = find_columns(table, names)
        positions = {name: position for position, name in enumerate(names)}
        arrays = [text.to_arrow(frame.iloc[:, positions[name]]) for name in found]
    else:
        array = np.asarray(frame)
        check_array_shape(array.shape[1:], table)
        arrays = [text.to_arrow(cells) for cells in array.reshape(len(array), *table.shape).T]
        index = pd.RangeIndex(len(array))
    pairs = zip(arrays, table.modelled, strict=True)
    raw = [conform_column(cells, column, table) for cells, column in pairs]
    return to_frame(raw, table).set_axis(index)


def find_columns(table: Table, names: Sequence[str], origin: str = "The input") -> list[str]:
    """The input's name for each modelled column."""
    wanted = [column.name for column in table.modelled]
    found = text.match_names(wanted, names)
    if absent := [name for name in wanted if name not in found]:
        raise InputError(
            f"{origin} lacks the training data's column{'s' * (len(absent) > 1)} {quoted(absent)}. "
            f"It has {quoted(names)}. Rename or add what is absent; its cells may be empty."
        )
    return [found[name] for name in wanted]


def check_array_shape(shape: tuple[int, ...], table: Table, origin: str = "The array") -> None:
    if shape not in (table.shape, table.array_shape) and (shape or table.shape != (1,)):
        raise InputError(
            f"{origin} holds examples of shape {shape}, but the model was trained on examples of "
            f"shape {table.array_shape or table.shape}. The first axis must count the examples."
        )


def quoted(names: Sequence[object], most: int = 12) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in names[:most]) + rest or "none"


def conform_column(
    cells: pa.Array, column: Column, table: Table, origin: str = "", first_row: int = 0
) -> pa.Array:
    """float64 or dictionary-encoded text. `origin` and `first_row` place a bad cell."""
    if not column.numeric:
        known = [str(category) for category in column.categories]
        return text.as_categories(cells, known, text.missing_spellings(table, numeric=False))
    values, is_bad = to_numbers(cells, column, table)
    if is_bad.any():
        row = int(is_bad.argmax())
        expected = "a finite number"
        if column.kind == "date":
            expected = f"a date like {column.spelling.date_format or dates.ISO_DAY}"
        raise InputError(
            f"{origin + ', data row' if origin else 'Row'} {first_row + row + 1}, column "
            f"{column.name!r}: {text.as_text(cells[row : row + 1])[0].as_py()[:80]!r} is not "
            f"{expected}, as the column's other values are. Correct or empty the cell; when "
            "training, you can also list the value in data.missing, or set the column's kind in "
            "data.kinds."
        )
    return pa.array(values)


def to_numbers(cells: pa.Array, column: Column, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The values, and which cells are neither readable nor missing; those are NaN too."""
    if pa.types.is_dictionary(cells.type):
        distinct = pa.concat_arrays([cells.dictionary, pa.nulls(1, cells.dictionary.type)])
        values, is_bad = to_numbers(distinct, column, table)
        positions = pc.fill_null(cells.indices.cast(pa.int32()), len(distinct) - 1).to_numpy()
        return values.take(positions), is_bad.take(positions)
    spelling, is_date = column.spelling, column.kind == "date"
    if pa.types.is_temporal(cells.type) and (is_date or pa.types.is_duration(cells.type)):
        return dates.from_typed(cells), np.zeros(len(cells), bool)
    # An integer such as 20240131 is text to a date column that is spelled so.
    is_spelled = is_date and pa.types.is_integer(cells.type) and spelling.date_format == "%Y%m%d"
    if is_number(cells) and not is_spelled:
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        is_gap = np.isnan(values)
    elif not is_date and (plain := numerals.parse_plain(cells, spelling)) is not None:
        values, is_gap = plain, np.isnan(plain)
    else:
        words = text.as_text(cells)
        gaps = pc.is_in(words, text.missing_spellings(table, numeric=True))
        if gaps.true_count:
            words = pc.if_else(gaps, None, words)
        is_gap = gaps.to_numpy(zero_copy_only=False)
        if is_date:
            values = dates.parse(words, spelling.date_format)
        else:
            values = numerals.parse(words, spelling)
    if table.missing:
        is_gap |= np.isin(values, _sentinels(table))
        values = np.where(is_gap, np.nan, values)
    is_bad = ~(np.isfinite(values) | is_gap)
    return np.where(is_bad, np.nan, values) if is_bad.any() else values, is_bad


def is_number(cells: pa.Array) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(check(cells.type) for check in checks)


def _sentinels(table: Table) -> list[float]:
    """Numbers that stand for missing, so that -999 also covers -999.0 and typed cells."""
    return [numerals.parse(pa.array([word]), Spelling())[0] for word in table.missing]


def to_frame(raw: Sequence[pa.Array | pa.ChunkedArray], table: Table) -> pd.DataFrame:
    """The results of `conform_column` for each modelled column, as one frame."""
    plain = [cells.cast(pa.string()) if text.is_text(cells) else cells for cells in raw]
    return pa.table(plain, names=[column.name for column in table.modelled]).to_pandas()


def present(frame: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Raw values in the types that a user expects. Columns that are not modelled pass through."""
    columns = {column.name: column for column in table.modelled}
    return pd.DataFrame(
        {
            name: _present_column(values, columns[name]) if name in columns else values
            for name, values in frame.items()
        }
    )


def _present_column(values: pd.Series, column: Column) -> pd.Series:
    if column.kind == "date":
        moments = dates.to_moments(values, column.date_step)
        return moments.dt.time if dates.is_time_of_day(column.spelling.date_format) else moments
    if column.numeric:
        decimals = _decimals(column)
        is_whole = decimals is not None and decimals <= 0 and not (values.abs() >= 2.0**63).any()
        return values.round().astype("Int64") if is_whole else values
    truth = {"true": True, "false": False}
    if column.categories and all(str(value).lower() in truth for value in column.categories):
        lowered = values.str.lower()
        if lowered.isin([*truth, ""]).all():
            return lowered.map(truth).astype("boolean")
    return values.astype(object).where(values != "", None)


def spell(values: pd.Series, column: Column) -> pd.Series:
    """Raw values as the source would write them, with "" for missing."""
    if not column.numeric:
        return values.astype(str)
    if column.kind == "date":
        words = dates.spell(values, column.spelling.date_format, column.date_step)
    else:
        decimals = _decimals(column)
        words = values.map(lambda value: numerals.spell(value, decimals, column.spelling))
    return words.astype(object).where(values.notna(), "").astype(str)


def _decimals(column: Column) -> int | None:
    if column.marginal is not None:
        return column.marginal.decimals
    is_whole = all(math.floor(float(value)) == value for value in column.categories)
    return 0 if column.categories and is_whole else None
