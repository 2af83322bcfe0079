"""Ingest of images: choose one shape, decode once, then deal the images out in random order."""

import math
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from vae_tf.errors import InputError
from vae_tf.schema import Images

from . import splits
from .dataset import Split, pixel_file
from .shards import ShardWriter, Written, check_room
from .sources.base import ImageSource, Request, Shape

MIN_IMAGES = 4
DEFAULT_SIDE = 64
# Two-tone images have this share of their pixels within a quarter of black or of white.
TWO_TONE_SHARE = 0.85
_TONE_SAMPLE_BYTES = 4 * 2**20
_NEARLY_BLACK = 32


def ingest_images(
    source: ImageSource, request: Request, seed: int, writer: ShardWriter, test_given: bool
) -> Written:
    config = request.config
    images = Images(shape=_choose_shape(source, request))
    spool = writer.folder / "spool"
    facts = _spool(source, images, spool)
    if len(facts) < MIN_IMAGES:
        raise InputError(
            f"{source.name} has {len(facts)} image(s); training needs {MIN_IMAGES} or more."
        )
    keys = _keys(source, facts, request, seed)
    sizes = splits.held_out_sizes(len(facts), config, splits.MAX_VALIDATION_IMAGES, test_given)
    masks = splits.Borders.find([keys], sizes, "label").assign(keys)
    # Sources are often sorted by class, and training reads a large split in windows.
    order = np.random.default_rng(seed % 2**64).permutation(len(facts))
    for split, mask in masks.items():
        _write_split(split, order[mask[order]], spool, facts, images, writer)
    spool.unlink()
    train = np.load(pixel_file(writer.folder, "train"), mmap_mode="r")
    sample = train[: max(16, _TONE_SAMPLE_BYTES // math.prod(images.shape))]
    if sample.max() < _NEARLY_BLACK:
        request.findings.note(
            f"The brightest pixel is {sample.max()} of 255. If these images use only part of their "
            "range, such as 12 of 16 bits, save them as an array and set data.white."
        )
    is_extreme = (sample < 64) | (sample > 191)
    two_tone = images.shape[2] == 1 and bool(is_extreme.mean() >= TWO_TONE_SHARE)
    details = {"shape": list(images.shape), "two_tone": two_tone}
    return Written(
        Images(shape=images.shape, two_tone=two_tone), source.id_name, source.label, details
    )


def ingest_test_images(source: ImageSource, images: Images, writer: ShardWriter) -> None:
    spool = writer.folder / "spool"
    facts = _spool(source, images, spool)
    _write_split("test", np.arange(len(facts)), spool, facts, images, writer)
    spool.unlink()


def _choose_shape(source: ImageSource, request: Request) -> Shape:
    size, channels = request.config.image_size, request.config.channels
    shapes = source.shapes()
    channels = channels or (3 if any(shape[2] == 3 for shape in shapes) else 1)
    if size is not None:
        return (size, size, channels) if isinstance(size, int) else (*size, channels)
    sizes: Counter[tuple[int, int]] = Counter()
    for shape, count in shapes.items():
        sizes[shape[:2]] += count
    (height, width), count = sizes.most_common(1)[0]
    if len(sizes) == 1 and max(height, width) <= source.max_kept_side:
        return height, width, channels
    if 2 * count < sizes.total():
        height, width = np.median(list(sizes.elements()), axis=0)
    scale = min(1.0, DEFAULT_SIDE / max(height, width))
    height, width = (max(1, round(side * scale)) for side in (height, width))
    found = f"{len(sizes):,} different sizes" if len(sizes) > 1 else "{} x {}".format(*min(sizes))
    request.findings.guess(f"images of {found} are resized to {height} x {width}", "image_size")
    return height, width, channels


def _spool(source: ImageSource, images: Images, spool: Path) -> pa.Table:
    """Write the pixels in the source's order, and return each image's ID, label and factors."""
    check_room(spool.parent, 2 * (source.total or 0) * math.prod(images.shape))
    facts = []
    with spool.open("wb") as stream:
        for pixels, block_facts in source.blocks(images):
            stream.write(pixels.tobytes())
            facts.append(block_facts)
    if not facts:
        raise InputError(f"{source.name} holds no image that can be read.")
    return pa.concat_tables(facts)


def _keys(source: ImageSource, facts: pa.Table, request: Request, seed: int) -> np.ndarray:
    time, group = request.config.split_by_time, request.config.split_by_group
    if (
        time not in (None, "row", "file")
        or group not in (None, "label")
        or (group and not source.label)
    ):
        raise InputError(
            "Images can be split by time in their own order (data.split_by_time='row') or, if they "
            "have labels or lie in folders, by those (data.split_by_group='label')."
        )
    if group:
        return splits.random_keys(facts["label"].to_numpy(), seed)
    positions = np.arange(len(facts))
    return positions.astype(np.float64) if time else splits.random_keys(positions, seed)


def _write_split(
    split: Split,
    positions: np.ndarray,
    spool: Path,
    facts: pa.Table,
    images: Images,
    writer: ShardWriter,
) -> None:
    # Plain reads and writes: the pages of a memory map would count as the process's memory.
    size = math.prod(images.shape)
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(positions), *images.shape)}
    with (
        spool.open("rb", buffering=0) as source,
        pixel_file(writer.folder, split).open("wb") as target,
    ):
        np.lib.format.write_array_header_1_0(target, header)
        for position in positions.tolist():
            source.seek(position * size)
            target.write(source.read(size))
    writer.add(split, facts.take(positions))
