"""Image files. The folders below the source's own are their labels."""

import itertools
import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
from PIL import Image

from vae_tf.errors import InputError
from vae_tf.parallel import in_parallel
from vae_tf.schema import Images, pixels

from .base import BLOCK_BYTES, MAX_BLOCK_IMAGES, ImageSource, Request, Shape

EXTENSIONS = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".gif")

Result = TypeVar("Result")

# Pillow warns from half of its limit on, which the photos of today's phones exceed.
warnings.simplefilter("ignore", Image.DecompressionBombWarning)


def open_images(
    name: str, files: list[str], root: Path, split_folders: bool, request: Request
) -> ImageSource:
    """With `split_folders`, the first folder below `root` is `train` or the like, and no label."""

    def relative(file: str) -> str:
        return _printable("/".join(Path(file).parts[len(root.parts) :]))

    def label(file: str) -> str:
        return _printable("/".join(Path(file).parts[len(root.parts) + split_folders : -1]))

    def unless_damaged(read: Callable[[Path], Result], file: str) -> Result | None:
        try:
            return read(Path(file))
        except InputError as error:
            if not request.config.skip_damaged:
                advice = "Remove it, or pass over such files with --set data.skip_damaged=true."
                raise InputError(f"{error} {advice}") from error
            request.findings.skipped[relative(file)] = None
            return None

    def shapes() -> Counter[Shape]:
        found = Counter(filter(None, (unless_damaged(pixels.native_shape, f) for f in files)))
        if not found:
            raise InputError(f"None of the {len(files):,} image files in {name} can be read.")
        return found

    def blocks(images: Images) -> Iterator[tuple[np.ndarray, pa.Table]]:
        decode = partial(unless_damaged, partial(pixels.decode, images=images))
        step = min(MAX_BLOCK_IMAGES, BLOCK_BYTES // math.prod(images.shape))
        decoded = zip(files, in_parallel(decode, files, ahead=8), strict=True)
        readable = ((file, image) for file, image in decoded if image is not None)
        while block := dict(itertools.islice(readable, step)):
            facts = {"id": list(map(relative, block))}
            if has_labels:
                facts["label"] = list(map(label, block))
            yield np.stack(list(block.values())), pa.table(facts)

    has_labels = any(map(label, files))
    return ImageSource(name, len(files), shapes, blocks, "file", "label" if has_labels else None)


def _printable(name: str) -> str:
    """File names need not be valid Unicode, least of all under an ASCII locale."""
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
