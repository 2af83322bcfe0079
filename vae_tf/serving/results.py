"""The signatures' outputs, put in the user's terms."""

import math
from decimal import Decimal

import numpy as np
import pandas as pd

from vae_tf.errors import InputError
from vae_tf.schema import Table, cells, text


def lowest_rate(calibration_rows: int) -> float:
    """The smallest p-value that so many held-out rows can give."""
    return 1 / (calibration_rows + 1)


def check_rate(false_alarm_rate: float, calibration_rows: int) -> None:
    if not 0 < false_alarm_rate < 1:
        raise InputError(f"a false-alarm rate lies between 0 and 1; {false_alarm_rate} does not")
    if false_alarm_rate < lowest_rate(calibration_rows):
        raise InputError(
            f"a false-alarm rate of {false_alarm_rate:g} needs "
            f"{math.ceil(1 / false_alarm_rate) - 1:,} held-out rows, and this model has "
            f"{calibration_rows:,}; "
            f"ask for {math.ceil(lowest_rate(calibration_rows) * 1e4) / 1e4:g} "
            "or more, or train with a larger data.calibration_share"
        )


def reasons(
    contributions: np.ndarray, expected: pd.DataFrame, table: Table, count: int
) -> dict[str, np.ndarray]:
    """The columns that contribute most to each row's score, and what was expected in them."""
    names = np.array([column.name for column in table.modelled], object)
    spelled = np.stack(
        [cells.spell(expected[c.name], c).to_numpy(object) for c in table.modelled], 1
    )
    explanation = {}
    for rank, picks in enumerate(np.argsort(-contributions, axis=1, kind="stable").T[:count], 1):
        explanation[f"reason_{rank}"] = names[picks]
        explanation[f"expected_{rank}"] = spelled[np.arange(len(picks)), picks]
    return explanation


def filled_like(
    source: pd.DataFrame, raw: pd.DataFrame, filled: pd.DataFrame, table: Table
) -> pd.DataFrame:
    """`source`, with `filled` in the cells that are missing in its raw values `raw`."""
    result, names = source.copy(), text.column_names(source.columns)
    for column, name in zip(table.modelled, cells.find_columns(table, names), strict=True):
        gaps = (raw[column.name].isna() | (raw[column.name] == "")).to_numpy()
        if not gaps.any():
            continue
        position = names.index(name)
        old = source.iloc[:, position]
        kind, fills = pd.api.types.infer_dtype(old, skipna=True), filled.loc[gaps, [column.name]]
        if kind == "string":
            new = cells.spell(fills[column.name], column)
        else:
            new = cells.present(fills, table)[column.name]
        if kind == "decimal":
            like = old.dropna().iloc[0]
            new = pd.Series([Decimal(str(fill)).quantize(like) for fill in new])
        elif kind == "date":
            new = new.dt.date
        values = old.to_numpy(object, copy=True)
        values[gaps] = new.to_numpy(object)
        result.isetitem(position, _typed_like(pd.Series(values, source.index), old))
    return result


def _typed_like(values: pd.Series, old: pd.Series) -> pd.Series:
    if isinstance(old.dtype, pd.CategoricalDtype):
        return values.astype("category")
    if isinstance(old.dtype, pd.DatetimeTZDtype):
        return pd.to_datetime(values, utc=True).dt.tz_convert(old.dtype.tz)
    # A column with nothing in it has no type worth keeping.
    return values.infer_objects() if old.isna().all() else values.astype(old.dtype)
