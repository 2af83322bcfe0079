"""An ingested data set: its folder's layout, and reading from it.

dataset.json            the format version, schema, labels, shard sizes and description
<split>/<number>.arrow  shards: a table's raw values, then ID, label and factors
<split>.npy             the pixels of an image data set
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from vae_tf.errors import InputError
from vae_tf.schema import Images, Table, cells, parse_schema

from .summary import summarise

FORMAT_VERSION = 1
MANIFEST = "dataset.json"
MAX_LABEL_VALUES = 1000

Split = Literal["train", "validation", "calibration", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


@dataclass(frozen=True)
class Batch:
    # uint8 [n, height, width, channels], or the raw values of a table's modelled columns.
    examples: np.ndarray | pd.DataFrame
    # Named after the ID column, or "file", or "row" (the position in the input, from 0).
    ids: pd.Series
    labels: np.ndarray | None = None
    # Known generative factors, [n, factors].
    factors: np.ndarray | None = None
    # Every column of a later input, with cells as the file has them.
    source: pd.DataFrame | None = None
    # A later input's further ID columns and its free text, to be copied to per-row outputs.
    carried: pd.DataFrame | None = None
    # The table as a later input spells its numbers and dates.
    spelled: Table | None = None

    def __len__(self) -> int:
        return len(self.ids)


class Dataset:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        if not (self.folder / MANIFEST).is_file():
            raise InputError(f"There is no ingested data in {folder}. Ingest the source again.")
        stored = json.loads((self.folder / MANIFEST).read_text(encoding="utf-8"))
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has data format {stored['format_version']}, and this version of vae-tf "
                f"reads up to format {FORMAT_VERSION}. Upgrade vae-tf."
            )
        schema = parse_schema(stored["schema"])
        assert isinstance(schema, Images | Table)
        self.schema: Images | Table = schema
        self.fingerprint: str = stored["fingerprint"]
        self.label_name: str | None = stored["label_name"]
        self.label_values: tuple[str, ...] = tuple(stored["label_values"])
        self.description: dict[str, Any] = stored["description"]
        self._id_name: str = stored["id_name"]
        self._shard_sizes: dict[Split, list[int]] = stored["shard_sizes"]

    def size(self, split: Split) -> int:
        return sum(self._shard_sizes[split])

    def batches(self, split: Split, rows: int) -> Iterator[Batch]:
        """The whole split. Images are stored shuffled, and table rows in the source's order."""
        shards = (self._shard(split, number) for number in range(len(self._shard_sizes[split])))
        start = 0
        for shard in in_rows_of(shards, rows):
            yield self._batch(shard, split, np.arange(start, start + len(shard)))
            start += len(shard)

    def head(self, split: Split, rows: int) -> Batch:
        """A random sample in random order, the same at each call."""
        size = self.size(split)
        chosen = np.random.default_rng(0).choice(size, min(rows, size), replace=False)
        rising = np.sort(chosen)
        starts = np.cumsum([0, *self._shard_sizes[split]])
        parts = [
            take_rows(self._shard(split, number), inside - starts[number])
            for number, inside in enumerate(np.split(rising, np.searchsorted(rising, starts[1:-1])))
            if len(inside) or number == 0
        ]
        sample = pa.concat_tables(parts).take(np.searchsorted(rising, chosen))
        return self._batch(sample, split, chosen)

    def label_counts(self, split: Split) -> Counter[str]:
        counts: Counter[str] = Counter()
        for number in range(len(self._shard_sizes[split])):
            counts.update(self._shard(split, number)["label"].cast(pa.string()).to_pylist())
        return counts

    def pixels(self, split: Split) -> np.memmap:
        """The whole split as a read-only memory map."""
        return np.load(pixel_file(self.folder, split), mmap_mode="r")

    def _shard(self, split: Split, number: int) -> pa.Table:
        return read_shard(shard_file(self.folder / split, number))

    def _batch(self, shard: pa.Table, split: Split, positions: np.ndarray) -> Batch:
        # A map of its own for each batch, so that the pages it touched are released with it.
        pixels = self.pixels(split)[positions] if isinstance(self.schema, Images) else None
        return to_batch(shard, self.schema, self._id_name, pixels)


def describe(dataset: Dataset) -> str:
    """What was understood, for people to read."""
    return summarise(dataset.description)


def to_batch(
    shard: pa.Table, schema: Images | Table, id_name: str, pixels: np.ndarray | None = None
) -> Batch:
    labels = factors = None
    if "label" in shard.column_names:
        labels = shard["label"].cast(pa.string()).to_numpy().astype(str)
    if "factors" in shard.column_names:
        flat = shard["factors"].combine_chunks().flatten().to_numpy()
        factors = flat.reshape(len(shard), shard["factors"].type.list_size)
    if isinstance(schema, Table):
        examples = cells.to_frame(shard.columns[: len(schema.modelled)], schema)
    else:
        examples = np.asarray(pixels)
    return Batch(examples, shard["id"].to_pandas().rename(id_name), labels, factors)


def factor_column(factors: np.ndarray) -> pa.Array:
    width = math.prod(factors.shape[1:])
    return pa.FixedSizeListArray.from_arrays(factors.astype(np.float64).ravel(), width)


def in_rows_of(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """The same rows in tables of `rows`, and a shorter last one."""
    rest = None
    for table in tables:
        rest = table if rest is None or not len(rest) else pa.concat_tables([rest, table])
        while len(rest) >= rows:
            yield rest[:rows]
            rest = rest[rows:]
    if rest is not None and len(rest):
        yield rest


def decoded(table: pa.Table) -> pa.Table:
    """With plain columns in place of dictionaries."""
    plain = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in table.columns
    ]
    return pa.table(plain, names=table.column_names)


def take_rows(shard: pa.Table, positions: np.ndarray) -> pa.Table:
    """A copy; a dictionary would keep the shard's whole file in memory."""
    return decoded(shard.take(positions))


def pixel_file(folder: Path, split: Split) -> Path:
    return folder / f"{split}.npy"


def shard_file(folder: Path, number: int) -> Path:
    return folder / f"{number:05}.arrow"


def write_shard(table: pa.Table, file: Path) -> None:
    file.parent.mkdir(exist_ok=True)
    with pa.OSFile(str(file), "wb") as sink, pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


def read_shard(file: Path) -> pa.Table:
    return pa.ipc.open_stream(pa.memory_map(str(file))).read_all()
