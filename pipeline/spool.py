"""A table's cells on disk. Parsing costs most, so a source is parsed once and read from here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from vae_tf.parallel import in_parallel
from vae_tf.schema import text

from .dataset import read_shard, shard_file, take_rows, write_shard
from .shards import check_room
from .sources.base import Block

SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 5_000_000
MIN_SAMPLE_ROWS = 2_000


@dataclass(frozen=True)
class Spooled:
    file: Path
    origin: str
    first_row: int
    # Where its rows are in the whole source.
    start: int
    stop: int

    def load(self) -> Block:
        return Block(self.origin, self.first_row, read_shard(self.file))

    def positions(self) -> np.ndarray:
        return np.arange(self.start, self.stop)


def write_spool(blocks: Iterable[Block], folder: Path) -> list[Spooled]:
    def placed() -> Iterator[tuple[Block, Spooled]]:
        stop = 0
        for number, block in enumerate(blocks):
            start, stop = stop, stop + len(block.cells)
            file = shard_file(folder, number)
            yield block, Spooled(file, block.origin, block.first_row, start, stop)

    def write(item: tuple[Block, Spooled]) -> Spooled:
        block, part = item
        check_room(folder.parent, block.cells.get_total_buffer_size())
        write_shard(block.cells.combine_chunks(), part.file)
        return part

    return list(in_parallel(write, placed()))


def sample_rows(
    spool: list[Spooled], names: list[str], seed: int
) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """The positions and cells of random rows, or of all rows if they are few."""
    size = min(SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, SAMPLE_CELLS // max(len(names), 1)))
    rows = spool[-1].stop
    chosen = np.sort(np.random.default_rng(seed % 2**64).choice(rows, min(size, rows), False))

    def take(part: Spooled) -> pa.Table:
        first, last = np.searchsorted(chosen, [part.start, part.stop])
        return take_rows(part.load().cells.select(names), chosen[first:last] - part.start)

    parts = list(in_parallel(take, spool))
    return chosen, {name: _joined([text.contiguous(p[name]) for p in parts]) for name in names}


def _joined(parts: list[pa.Array]) -> pa.Array:
    """Files, and blocks of JSON or of a sheet, may give one column different types."""
    types = {part.type for part in parts} - {pa.null()}
    if len(types) > 1:
        if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types):
            return pa.concat_arrays([part.cast(pa.float64(), safe=False) for part in parts])
        return pa.concat_arrays([text.as_text(part) for part in parts])
    kind = types.pop() if types else pa.string()
    return pa.concat_arrays([part.cast(kind) for part in parts])
