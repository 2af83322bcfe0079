"""Image files. The folders below the source's own are their labels."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from vae_tf.errors import InputError
from vae_tf.schema import Images, pixels

from .base import BLOCK_BYTES, ImageSource, Request, Shape

EXTENSIONS = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".gif")
# Each worker holds one photo at full size.
MAX_WORKERS = 8
MAX_BLOCK_FILES = 256

Result = TypeVar("Result")


def open_images(
    name: str, files: list[Path], root: Path, split_folders: bool, request: Request
) -> ImageSource:
    """With `split_folders`, the first folder below `root` is `train` or the like, and no label."""

    def label(file: Path) -> str:
        return _printable("/".join(file.parts[len(root.parts) + split_folders : -1]))

    def unless_damaged(read: Callable[[Path], Result], file: Path) -> Result | None:
        try:
            return read(file)
        except InputError as error:
            if not request.config.skip_damaged:
                advice = "Remove it, or pass over such files with --set data.skip_damaged=true."
                raise InputError(f"{error} {advice}") from error
            request.findings.skipped[_printable(file.relative_to(root).as_posix())] = None
            return None

    def shapes() -> Counter[Shape]:
        found = Counter(filter(None, (unless_damaged(pixels.native_shape, f) for f in files)))
        if not found:
            raise InputError(f"None of the {len(files):,} image files in {name} can be read.")
        return found

    def blocks(images: Images) -> Iterator[tuple[np.ndarray, pa.Table]]:
        decode = partial(unless_damaged, partial(pixels.decode, images=images))
        step = min(MAX_BLOCK_FILES, max(MAX_WORKERS, BLOCK_BYTES // int(np.prod(images.shape))))
        with ThreadPoolExecutor(min(MAX_WORKERS, os.cpu_count() or 1)) as pool:
            for start in range(0, len(files), step):
                block = files[start : start + step]
                decoded = zip(block, pool.map(decode, block), strict=True)
                good = {file: image for file, image in decoded if image is not None}
                facts = {"id": [_printable(file.relative_to(root).as_posix()) for file in good]}
                if has_labels:
                    facts["label"] = [label(file) for file in good]
                if good:
                    yield np.stack(list(good.values())), pa.table(facts)

    has_labels = any(map(label, files))
    return ImageSource(name, len(files), shapes, blocks, "file", "label" if has_labels else None)


def _printable(name: str) -> str:
    """File names need not be valid Unicode, least of all under an ASCII locale."""
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
