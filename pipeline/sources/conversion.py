"""Blocks of cells to shards: the modelled columns' raw values, then ID, label and factors."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vae_tf.schema import Table, cells, text

from .base import Block, Request, TableSource
from .spellings import find_contents


@dataclass(frozen=True)
class Converter:
    """The column names here are the source's own."""

    table: Table
    modelled: Sequence[str]
    id: str | None
    label: str | None
    factors: str | None
    label_values: Sequence[str] = ()

    def convert(self, block: Block, position: int) -> pa.Table:
        """`position` is that of the block's first row in the whole source."""

        def column(name: str) -> pa.Array:
            return text.contiguous(block.cells[name])

        pairs = zip(self.modelled, self.table.modelled, strict=True)
        shard = {
            str(number): cells.conform_column(
                column(name), described, self.table, block.origin, block.first_row
            )
            for number, (name, described) in enumerate(pairs)
        }
        if self.id is None:
            shard["id"] = pa.array(np.arange(position, position + len(block.cells)))
        else:
            shard["id"] = text.as_text(column(self.id))
        if self.label is not None:
            shard["label"] = self._labels(column(self.label))
        if self.factors is not None:
            shard["factors"] = column(self.factors)
        return pa.table(shard)

    def _labels(self, column: pa.Array) -> pa.Array:
        missing = text.missing_spellings(self.table, numeric=False)
        labels = text.as_categories(column, self.label_values, missing)
        # A class is the same whether written 1 or 1.0.
        values = pc.replace_substring_regex(labels.dictionary, text.WHOLE_WITH_POINT, r"\1")
        return pa.DictionaryArray.from_arrays(labels.indices, values)


def converters(
    source: TableSource, table: Table, request: Request, label_values: Sequence[str]
) -> Iterator[tuple[Block, Converter]]:
    """A later input's blocks, each with a converter for its file's own names and spellings."""
    label = source.label or request.config.label
    for origin, blocks in itertools.groupby(source.blocks(), lambda block: block.origin):
        converter = None
        for block in blocks:
            if converter is None:
                names = block.cells.column_names
                modelled = cells.find_columns(table, names, origin)
                found = text.match_names(filter(None, (table.id_column, label)), names)
                converter = Converter(
                    _respelled(table, modelled, block, request),
                    modelled,
                    found.get(table.id_column or ""),
                    found.get(label or ""),
                    source.factors,
                    label_values,
                )
            yield block, converter


def _respelled(table: Table, names: Sequence[str], block: Block, request: Request) -> Table:
    given = {
        column.name: text.contiguous(block.cells[name])
        for column, name in zip(table.modelled, names, strict=True)
        if column.numeric and text.is_text(block.cells[name])
    }
    contents = find_contents(given, table, request)
    columns = [
        column.model_copy(update={"spelling": contents[column.name].spelling})
        if column.name in contents
        else column
        for column in table.columns
    ]
    return table.model_copy(update={"columns": tuple(columns)})
