"""Whether each column holds numbers, dates or words, and how it spells them."""

import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vae_tf.errors import InputError
from vae_tf.schema import Column, Table, cells, numerals, text
from vae_tf.schema.description import Spelling

from .base import NEARLY_ALL, Request
from .date_formats import find_date_format, numeric_date_format

_CELLS_LOOKED_AT = 5_000
# Thousands to some readers, and three decimals to others.
_AMBIGUOUS = r"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"
_DECIMAL = r"^[+-]?[\d' {other}]*[{mark}]\d+([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d*)?$"
_MILLIONS = r"^[+-]?[1-9]\d{{0,2}}([{other}]\d{{3}}){{2,}}$"
# A float would lose their leading zeros or their last digits.
_CODE = r"^0\d+$|^\d{{17,}}$"

Mark = Literal[".", ","]
_OTHER_MARK: dict[Mark, Mark] = {".": ",", ",": "."}


@dataclass(frozen=True)
class Content:
    holds: Literal["numbers", "dates", "words"]
    spelling: Spelling = field(default_factory=Spelling)


@dataclass(frozen=True)
class _Words:
    """Filled cells from all over a column of text."""

    name: str
    cells: pa.Array
    # The currency or per cent sign, and the cells without it.
    signs: Spelling
    bare: pa.Array

    @classmethod
    def of(cls, name: str, column: pa.Array, missing: pa.Array) -> "_Words":
        for stride in (len(column) // _CELLS_LOOKED_AT + 1, 1):
            words = text.as_text(column.take(np.arange(0, len(column), stride)))
            words = words.filter(pc.invert(pc.is_in(words, missing)))
            if len(words) >= _CELLS_LOOKED_AT // 10:
                break
        first = words[0].as_py()[:50] if len(words) else ""
        found = re.fullmatch(r"[+-]?([$€£¥₹] ?)?[+-]?[\d.,' ]*?\d(\s?[%$€£])?", first)
        signs = Spelling(prefix=found[1] or "", suffix=found[2] or "") if found else Spelling()
        return cls(name, words, signs, numerals.bare(words, signs))

    def matching(self, pattern: str, mark: Mark = ".") -> pa.Array:
        pattern = pattern.format(mark=mark, other=_OTHER_MARK[mark])
        return self.bare.filter(pc.match_substring_regex(self.bare, pattern))

    def decimal_mark(self) -> Mark | None:
        """The mark that more of the cells prove to be the decimal one."""
        proofs = {
            mark: len(self.matching(_DECIMAL, mark))
            - len(self.matching(_AMBIGUOUS, mark))
            + len(self.matching(_MILLIONS, mark))
            for mark in _OTHER_MARK
        }
        best = max(proofs, key=proofs.__getitem__)
        if not proofs[best]:
            return None
        # Section numbers and the like, among words, prove nothing.
        return best if 2 * len(self.matching(r"^[-+\d.,' eE]+$")) > len(self.cells) else None


def find_contents(
    columns: dict[str, pa.Array], table: Table, request: Request
) -> dict[str, Content]:
    """`table` gives the spellings of missing and, for a later input, what each column holds."""
    known = {column.name: column for column in table.columns}
    missing = text.missing_spellings(table, numeric=True)
    texts = [_Words.of(name, c, missing) for name, c in columns.items() if text.is_text(c)]
    marks = {words.name: words.decimal_mark() for words in texts}
    file_marks = {mark for mark in marks.values() if mark}
    file_mark = file_marks.pop() if len(file_marks) == 1 else None
    contents = {n: _typed_content(n, c, request) for n, c in columns.items() if n not in marks}
    for words in texts:
        configured, mark = request.config.decimal, marks[words.name] or file_mark
        if column := known.get(words.name):
            contents[words.name] = _later_content(words, mark or configured, column, request)
        else:
            contents[words.name] = _training_content(words, configured or mark, request)
    return contents


def _typed_content(name: str, column: pa.Array, request: Request) -> Content:
    if pa.types.is_time(column.type):
        return Content("dates", Spelling(date_format="%H:%M:%S"))
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return Content("dates")
    is_number = cells.is_number(column) or pa.types.is_duration(column.type)
    if pa.types.is_boolean(column.type) or not is_number:
        return Content("words")
    if request.config.kinds.get(name) == "date":
        return _dates(numeric_date_format(name, text.as_text(column.drop_null()), request))
    return Content("numbers")


def _dates(date_format: str | None) -> Content:
    return Content("dates", Spelling(date_format=date_format))


def _training_content(words: _Words, mark: Mark | None, request: Request) -> Content:
    name, kind = words.name, request.config.kinds.get(words.name)
    must_be_number = kind in ("continuous", "count")
    if not len(words.cells) or kind in ("id", "text"):
        return Content("numbers" if must_be_number else "words")
    spelling = _number_spelling(words, mark or ".")
    is_number = np.isfinite(numerals.parse(words.cells, spelling))
    share = is_number.mean()
    if kind == "date" and share > NEARLY_ALL:
        return _dates(numeric_date_format(name, words.cells, request))
    if kind == "date":
        return _dates(find_date_format(name, words.cells, request, is_sure=True))
    if must_be_number or share == 1 or (share > NEARLY_ALL and kind is None):
        if not must_be_number and len(words.matching(_CODE)) and not len(words.matching("[.,]")):
            request.findings.guess(f"{name}: the digits are codes and not amounts", "kinds")
            return Content("words")
        _report_marks(words, spelling, mark is not None, request)
        return Content("numbers", spelling)
    if kind is None and (date_format := find_date_format(name, words.cells, request)):
        return _dates(date_format)
    if kind is None and share > 0.5:
        word = words.cells.filter(~is_number)[0].as_py()
        request.findings.note(
            f"{name}: {share:.0%} of the cells are numbers, but others, such as {word[:40]!r}, are "
            "not, so all are read as text. If those mean missing, list them in data.missing."
        )
    return Content("words")


def _later_content(words: _Words, mark: Mark | None, column: Column, request: Request) -> Content:
    """The file's own spelling where its cells prove one, and otherwise the training data's."""
    trained = column.spelling
    if column.kind == "date":
        found = find_date_format(words.name, words.cells, request, True, trained.date_format)
        return _dates(found or trained.date_format)
    spelling = _number_spelling(words, mark or trained.decimal)
    if not words.signs.prefix and not words.signs.suffix:
        spelling = spelling.model_copy(update=trained.model_dump(include={"prefix", "suffix"}))
    if spelling.decimal == trained.decimal and trained.grouped:
        return Content("numbers", spelling.model_copy(update={"grouped": True}))
    _report_marks(words, spelling, mark is not None, request)
    return Content("numbers", spelling)


def _number_spelling(words: _Words, decimal: Mark) -> Spelling:
    grouped = len(words.matching(_THOUSANDS, decimal)) > 0
    return words.signs.model_copy(update={"decimal": decimal, "grouped": grouped})


def _report_marks(words: _Words, spelling: Spelling, is_proven: bool, request: Request) -> None:
    name, findings, other = words.name, request.findings, _OTHER_MARK[spelling.decimal]
    if spelling.grouped and not is_proven:
        example = words.matching(_THOUSANDS, spelling.decimal)[0].as_py()
        raise InputError(
            f"Column {name!r} has numbers such as {example!r}, in which {other!r} could mark "
            "thousands or decimals. Set data.decimal to the decimal mark, '.' or ','."
        )
    if request.config.decimal == spelling.decimal:
        return
    if spelling.decimal == "," and len(words.matching(",")):
        findings.guess("numbers have decimal commas", "decimal")
    if spelling.grouped:
        findings.guess(f"{name}: {other!r} separates thousands", "decimal")
    elif not is_proven and len(words.matching(_AMBIGUOUS, spelling.decimal)):
        findings.guess(f"{name}: {spelling.decimal!r} marks decimals, not thousands", "decimal")
