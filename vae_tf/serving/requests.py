"""Requests in the user's own terms, as JSON carries them, answered with one record per row."""

import base64
import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError

from vae_tf.errors import InputError
from vae_tf.schema import Images, Table, pixels
from vae_tf.settings import Settings

if TYPE_CHECKING:
    from vae_tf.serving.served import Served

# One request holds or asks for at most this many rows, and this many values in all.
MAX_ROWS, MAX_VALUES = 10_000, 2**22
MAX_PIXELS = 50_000_000

Endpoint = Literal[
    "encode",
    "serving_default",
    "encode_bytes",
    "embed",
    "decode",
    "reconstruct",
    "score",
    "score_bytes",
    "explain",
    "impute",
    "impute_draw",
    "sample",
    "sample_given",
    "log_prior",
]


class Options(Settings):
    """A request's `params`."""

    endpoint: Endpoint = "encode"
    n: int = Field(default=1, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**31)
    gaps: bool = True
    level: float = Field(default=0.9, gt=0, lt=1)
    reasons: int = Field(default=3, ge=1)
    # 0 stands for the rate that the export was made with.
    false_alarm_rate: float = Field(default=0.0, ge=0, lt=1)


class Responder:
    """`limit_rows` is for servers; a batch job may pass any number of rows."""

    def __init__(self, served: "Served", limit_rows: bool = False) -> None:
        self.served, self.schema, self.limit_rows = served, served.schema, limit_rows
        self.has_columns = bool(served.manifest.signature_names)
        self.max_rows = max(1, min(MAX_ROWS, MAX_VALUES // math.prod(self.schema.shape)))

    def answer(self, data: Any, params: Any = None) -> pd.DataFrame:
        options = _options(params)
        rows = _records(data, "z" if options.endpoint in ("decode", "log_prior") else "x")
        if options.endpoint in ("sample", "sample_given"):
            return _with_nulls(self._sample(rows, options))
        if not len(rows):
            raise InputError("the request has no rows; put them in dataframe_records")
        if self.limit_rows and len(rows) > self.max_rows:
            raise InputError(f"the request has {len(rows):,} rows; send at most {self.max_rows:,}")
        answer = self._per_row(rows, options).reset_index(drop=True)
        id_column = getattr(self.schema, "id_column", None)
        if id_column in rows and id_column not in answer:
            answer.insert(0, id_column, rows[id_column])
        answer = _with_nulls(answer)
        return answer.set_axis(data.index) if isinstance(data, pd.DataFrame) else answer

    def warm_up(self) -> None:
        """TensorFlow optimises a signature's graph at its first call, which takes a while."""
        rows = self._sample(pd.DataFrame(), Options())
        if name := self.served.manifest.condition_name:
            rows[name] = self.served.manifest.classes[0]
        for endpoint in ("encode", "score"):
            self.answer(rows, {"endpoint": endpoint})

    def _per_row(self, rows: pd.DataFrame, options: Options) -> pd.DataFrame:
        served, condition = self.served, rows.get(self.served.manifest.condition_name)
        if options.endpoint == "log_prior":
            return _frame(log_prob=served.log_prior(_numbers(rows, "z")))
        if options.endpoint == "decode":
            return _as_records(served.decode(_numbers(rows, "z"), condition))
        examples, rate = self._examples(rows), options.false_alarm_rate or None
        match options.endpoint:
            case "embed":
                z = served.embed(examples, condition)
                return z if isinstance(z, pd.DataFrame) else pd.DataFrame(z).add_prefix("z")
            case "reconstruct":
                return _as_records(served.reconstruct(examples, condition))
            case "score" | "score_bytes":
                return served.score(examples, condition, false_alarm_rate=rate)
            case "explain":
                count = options.reasons
                scores = served.score(examples, condition, false_alarm_rate=rate, explain=count)
                if self.has_columns:
                    return scores
                return scores.assign(contributions=list(served.heat_map(examples, condition)))
            case "impute":
                mask = _numbers(rows, "mask") if isinstance(self.schema, Images) else None
                return _as_records(served.impute(examples, condition, mask=mask))
            case "impute_draw":
                parts = served.draw_with_interval(examples, options.level, condition, options.seed)
                drawn, lower, upper = map(_as_records, parts)
                ends = [lower.add_prefix("lower__"), upper.add_prefix("upper__")]
                return pd.concat([drawn, *ends], axis=1)
        return _frame(**served.call("encode", served.inputs(examples, condition)))

    def _sample(self, rows: pd.DataFrame, options: Options) -> pd.DataFrame:
        if options.n > self.max_rows:
            raise InputError(f"params.n must be between 1 and {self.max_rows}, not {options.n}")
        if len(rows) > 1:
            raise InputError("sample takes at most one record: the values that all rows share")
        given = _single_cells(rows).iloc[0].dropna().to_dict() if len(rows) else {}
        samples = self.served.sample(options.n, seed=options.seed, given=given, gaps=options.gaps)
        return _as_records(samples)

    def _examples(self, rows: pd.DataFrame) -> Any:
        if isinstance(self.schema, Table):
            # An unnamed array of a table's rows is matched by position.
            is_array = list(rows) == ["x"] and np.ndim(rows["x"].iloc[0]) > 0
            if is_array or ("x" in rows and not self.has_columns):
                return _numbers(rows, "x", allow_gaps=True)
            return _single_cells(rows)
        if not isinstance(self.schema, Images):
            return _numbers(rows, "x", allow_gaps=True)
        if "x" in rows and isinstance(rows["x"].iloc[0], str | bytes | bytearray | dict):
            decoded = [self._decoded(cell, row) for row, cell in enumerate(rows["x"], 1)]
            return np.stack(decoded) / np.float32(255)
        try:
            return pixels.conform(_numbers(rows, "x"), self.schema) / np.float32(255)
        except InputError as error:
            raise InputError(f"field 'x': {error}") from None

    def _decoded(self, cell: Any, row: int) -> np.ndarray:
        """Text is always base64 and never a path, so no request can name a file of the server."""
        assert isinstance(self.schema, Images)
        where, cell = f"row {row}, field 'x'", cell.get("b64") if isinstance(cell, dict) else cell
        try:
            is_text = isinstance(cell, str)
            file = base64.b64decode("".join(cell.split()), validate=True) if is_text else cell
        except ValueError:
            file = None
        if not isinstance(file, bytes | bytearray):
            raise InputError(f"{where}: give the content of an image file, in base64")
        try:
            if math.prod(pixels.native_shape(bytes(file))[:2]) > MAX_PIXELS:
                raise InputError(f"The image has more than {MAX_PIXELS:,} pixels.")
            return pixels.decode(bytes(file), self.schema)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None


def _options(params: Any) -> Options:
    try:
        return Options.model_validate({} if params is None else params)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(["params", *map(str, first["loc"])])
        is_unknown = first["type"] == "extra_forbidden"
        problem = f"is none of {', '.join(Options.model_fields)}" if is_unknown else first["msg"]
        raise InputError(f"{field}: {problem}") from None


def _records(data: Any, field: str) -> pd.DataFrame:
    """Any of MLflow's forms of input as a frame. A bare array becomes the column `field`."""
    if isinstance(data, pd.DataFrame):
        return data.reset_index(drop=True)
    if isinstance(data, dict):
        if "params" in data:
            raise InputError('beside params, the request needs "dataframe_records", if only []')
        columns = {name: list(map(_bare, np.atleast_1d(cells))) for name, cells in data.items()}
        if len(set(map(len, columns.values()))) > 1:
            raise InputError(f"the fields {', '.join(columns)} must have the same number of rows")
        return pd.DataFrame(columns)
    if not isinstance(data, list) and not np.ndim(data):
        raise InputError("inputs must be a list with one entry for each row")
    if all(isinstance(row, dict) for row in data):
        return pd.DataFrame([{name: _bare(cell) for name, cell in row.items()} for row in data])
    return pd.DataFrame({field: list(data)})


def _bare(cell: Any) -> Any:
    """MLflow wraps even single values in arrays."""
    while isinstance(cell, np.ndarray | np.generic) and not cell.ndim:
        cell = cell.item()
    return cell


def _numbers(rows: pd.DataFrame, field: str, allow_gaps: bool = False) -> np.ndarray:
    if field not in rows:
        raise InputError(f"each record needs the field {field!r}")
    try:
        numbers = np.array(rows[field].tolist(), np.float64)
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"{field!r} must hold numbers, in the same shape in each row") from None
    if not (np.isfinite(numbers) | (allow_gaps & np.isnan(numbers))).all():
        raise InputError(f"{field!r} must hold finite numbers")
    return numbers


def _single_cells(rows: pd.DataFrame) -> pd.DataFrame:
    for name, cells in rows.items():
        if cells.dtype == object and any(isinstance(c, list | dict | np.ndarray) for c in cells):
            raise InputError(f"column {name!r} must hold single values, not lists or objects")
    return rows


def _frame(**columns: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({name: list(x) if x.ndim > 1 else x for name, x in columns.items()})


def _as_records(examples: pd.DataFrame | np.ndarray) -> pd.DataFrame:
    return examples if isinstance(examples, pd.DataFrame) else _frame(x=examples)


def _with_nulls(answer: pd.DataFrame) -> pd.DataFrame:
    """JSON has no NaN, so gaps become None."""
    for name, cells in answer.items():
        if cells.dtype == object and isinstance(cells.iloc[0], np.ndarray):
            if np.isnan(values := np.stack(cells.tolist())).any():
                answer[name] = np.where(np.isnan(values), np.array(None), values).tolist()
        elif (gaps := ~np.isfinite(cells) if cells.dtype == float else cells.isna()).any():
            answer[name] = cells.astype(object).where(~gaps, None)
    return answer
