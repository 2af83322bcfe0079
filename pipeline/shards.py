"""Writing a data set's shards."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from vae_tf.errors import InputError
from vae_tf.schema import Images, Table

from .dataset import MAX_LABEL_VALUES, SPLITS, Split, shard_file, write_shard

MIN_FREE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Written:
    """What the shards hold."""

    schema: Images | Table
    id_name: str
    label_name: str | None
    # For the data set's description.
    details: dict[str, Any]


class ShardWriter:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sizes: dict[Split, list[int]] = {split: [] for split in SPLITS}
        self._labels: set[str] = set()

    def add(self, split: Split, shard: pa.Table) -> None:
        if not len(shard):
            return
        check_room(self.folder, shard.get_total_buffer_size())
        write_shard(shard, shard_file(self.folder / split, len(self.sizes[split])))
        self.sizes[split].append(len(shard))
        has_labels = split == "train" and "label" in shard.column_names
        if has_labels and len(self._labels) <= MAX_LABEL_VALUES:
            found = shard["label"].combine_chunks().unique().cast(pa.string())
            self._labels.update(filter(None, found.to_pylist()))

    @property
    def label_values(self) -> list[str]:
        return sorted(self._labels) if len(self._labels) <= MAX_LABEL_VALUES else []


def check_room(folder: Path, needed: int) -> None:
    """Stop before the disk is full, however far a packed file unpacks."""
    free = shutil.disk_usage(folder).free
    if needed + MIN_FREE_BYTES > free:
        raise InputError(
            f"The unpacked data does not fit on the disk of {folder.parent}, which has "
            f"{free / 2**30:.1f} GiB left. Free some space, or use another --store."
        )
