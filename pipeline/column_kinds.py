"""Each column's kind and distribution, from training rows alone."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vae_tf.errors import InputError
from vae_tf.schema import MIN_COUNT, Column, Kind, Marginal, Table, cells, dates, text

from .sources.base import Request
from .sources.spellings import Content

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z](Id|ID)$")
# These also name counts and classes, so they mean an ID only where no value repeats.
_KEY_NAME = re.compile(r"(?i)((^|[\W_])(index|idx|key|no\.?|nr\.?|number|code)|^unnamed: 0|^#)$")
# Beyond this many values, a column that is called an ID is no category such as `region_id`.
_MAX_ID_CATEGORIES = 10
_SENTENCE_WORDS = 4
# Chinese and Japanese have no spaces, and about two characters to a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")
# Its square, summed over the rows, is still finite.
MAX_MAGNITUDE = 1e150


@dataclass(frozen=True)
class ColumnFitter:
    # The spellings of missing.
    table: Table
    request: Request
    # In the whole source, which a running index spans.
    rows: int
    # The columns of an array are all measurements.
    may_leave_out: bool

    def fit(self, name: str, values: pa.Array, content: Content) -> tuple[Column, str | None]:
        """The column and, if it is left out, why."""
        kind = self.request.config.kinds.get(name)
        if kind in ("id", "text"):
            return Column(name=name, kind=kind, numeric=False), "set in data.kinds"
        if content.holds == "words":
            return self._fit_words(name, values, kind)
        usual: Kind = "date" if content.holds == "dates" else "continuous"
        column = Column(name=name, kind=usual, numeric=True, spelling=content.spelling)
        return self._fit_numbers(column, cells.to_numbers(values, column, self.table)[0], kind)

    def _fit_numbers(
        self, column: Column, values: np.ndarray, kind: Kind | None
    ) -> tuple[Column, str | None]:
        name, filled = column.name, values[~np.isnan(values)]
        column = column.model_copy(update={"missing_rate": 1 - len(filled) / len(values)})
        distinct, counts = np.unique(filled, return_counts=True)
        is_whole = not (distinct % 1).any()
        if len(filled) < MIN_COUNT:
            return self._nearly_empty(column, len(filled)), None
        if abs(largest := max(distinct[0], distinct[-1], key=abs)) > MAX_MAGNITUDE:
            raise InputError(
                f"Column {name!r} holds {largest}; the limit is {MAX_MAGNITUDE:g}. If that stands "
                "for missing, list it in data.missing; otherwise rescale the column."
            )
        if kind is None and column.kind != "date" and self.may_leave_out and is_whole:
            reason = _id_reason(name, len(distinct), len(filled))
            span = distinct[-1] - distinct[0] + 1
            if len(distinct) == len(values) and span <= 1.1 * self.rows:
                reason = "a running number"
            if reason:
                return Column(name=name, kind="id", numeric=False), reason
            if _ID_NAME.search(name) and len(distinct) > 2 and counts.max() >= MIN_COUNT:
                self._report_category(name)
                kind = "categorical"
        if kind == "count" and not (is_whole and distinct[0] >= 0):
            raise InputError(
                f"Column {name!r} has negative or fractional values, so it is no count. Set its "
                "kind to continuous in data.kinds."
            )
        if column.kind == "date":
            update = {"marginal": Marginal.fit(filled), "date_step": dates.step(distinct)}
            return column.model_copy(update=update), None
        is_few = len(distinct) == 1 or (len(distinct) == 2 and counts.min() >= MIN_COUNT)
        if kind in ("binary", "categorical", "constant") or (
            is_few and (not kind or len(distinct) == 1)
        ):
            return self._with_categories(column, distinct.tolist(), counts, kind), None
        kind = kind or ("count" if is_whole and distinct[0] >= 0 else "continuous")
        return column.model_copy(update={"kind": kind, "marginal": Marginal.fit(filled)}), None

    def _fit_words(
        self, name: str, values: pa.Array, kind: Kind | None
    ) -> tuple[Column, str | None]:
        distinct, counts = self._count(values, [])
        column = Column(name=name, kind="categorical", numeric=False)
        column = column.model_copy(update={"missing_rate": float(1 - counts.sum() / len(values))})
        if counts.sum() < MIN_COUNT:
            return self._nearly_empty(column, counts.sum()), None
        if kind is None and (left_out := _left_out(name, distinct, counts)):
            return Column(name=name, kind=left_out[0], numeric=False), left_out[1]
        common = [
            value for value, count in zip(distinct, counts, strict=True) if count >= MIN_COUNT
        ]
        if respelled := text.match(set(distinct) - set(common), common, text.fold_value):
            self.request.findings.note(
                f"{name}: {len(respelled)} rare spelling(s) count as "
                f"{cells.quoted(sorted(set(respelled.values())), 3)}."
            )
            distinct, counts = self._count(values, common)
        if kind is None and _ID_NAME.search(name):
            self._report_category(name)
        return self._with_categories(column, distinct, counts, kind), None

    def _report_category(self, name: str) -> None:
        self.request.findings.guess(f"{name}: few values, so a category and no ID", "kinds")

    def _count(self, values: pa.Array, known: list[str]) -> tuple[list[str], np.ndarray]:
        """The filled cells' distinct values in rising order, and how often each occurs."""
        encoded = text.as_categories(values, known, text.missing_spellings(self.table, False))
        counts = np.bincount(encoded.indices.to_numpy(), minlength=len(encoded.dictionary))
        counted = pa.table({"value": encoded.dictionary, "count": counts})
        counted = counted.filter(pc.and_(pc.not_equal(encoded.dictionary, ""), counts > 0))
        summed = counted.group_by("value", False).aggregate([("count", "sum")]).sort_by("value")
        return summed["value"].to_pylist(), summed["count_sum"].to_numpy()

    def _nearly_empty(self, column: Column, filled: int) -> Column:
        if filled:
            self.request.findings.note(
                f"{column.name}: only {filled} training row(s) have a value, too few to learn from."
            )
        return column.model_copy(update={"kind": "constant"})

    def _with_categories(
        self, column: Column, distinct: list, counts: np.ndarray, kind: Kind | None
    ) -> Column:
        most = self.request.config.max_categories
        common = np.flatnonzero(counts >= MIN_COUNT)
        if len(common) > most:
            self.request.findings.note(
                f"{column.name}: all but the commonest {most:,} of {len(distinct):,} values are "
                "pooled (data.max_categories)."
            )
            common = np.sort(np.argsort(-counts, kind="stable")[:most])
        allowed = {"constant": 1, "binary": 2}.get(kind or "", len(distinct))
        if len(common) > allowed or not len(common):
            raise InputError(
                f"Column {column.name!r} cannot be {kind}: {len(common):,} of its values occur in "
                f"{MIN_COUNT} or more training rows. Change its kind in data.kinds, or --ignore it."
            )
        few: dict[int, Kind] = {1: "constant", 2: "binary"}
        usual = (
            few.get(len(distinct), "categorical") if len(common) == len(distinct) else "categorical"
        )
        return column.model_copy(
            update={
                "kind": kind if kind in ("binary", "categorical", "constant") else usual,
                "categories": tuple(distinct[position] for position in common),
                "shares": tuple((counts[common] / counts.sum()).tolist()),
            }
        )


def _id_reason(name: str, distinct: int, filled: int) -> str | None:
    if _ID_NAME.search(name) and (2 * distinct > filled or distinct > _MAX_ID_CATEGORIES):
        return "named like an ID, with many different values"
    if _KEY_NAME.search(name) and distinct == filled:
        return "named like a key, and no value repeats"
    return None


def _left_out(name: str, distinct: list[str], counts: np.ndarray) -> tuple[Kind, str] | None:
    if reason := _id_reason(name, len(distinct), counts.sum()):
        return "id", reason
    words = np.mean([len(_WORD.findall(value[:200])) for value in distinct[:1000]])
    is_rare = counts < MIN_COUNT
    if (
        len(distinct) >= 0.95 * counts.sum()
        and words < _SENTENCE_WORDS
        and counts.max() < MIN_COUNT
    ):
        return "id", "nearly every value is different"
    if words >= _SENTENCE_WORDS and len(distinct) > 2 and is_rare.mean() > 0.5:
        return "text", "free text"
    if is_rare.all() or 2 * len(distinct) > counts.sum():
        return "text", "most values are rare"
    return None
