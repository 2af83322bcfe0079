"""Writes images as a folder of PNG files, or as one array."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, PngImagePlugin

from vae_tf.errors import InputError

from ..folders import whole_file, whole_folder
from .table_files import FORMATS, write_array

SOFTWARE = "vae-tf"


def write_images(batches: Iterable[tuple[Iterable, np.ndarray]], output: Path) -> int:
    """Each batch is names or row numbers, and pixels in [0, 1]. Returns the number of images."""
    if output.suffix.lower() == ".npy":
        output.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(output) as partial, partial.open("wb") as sink:
            return write_array((pixels for _, pixels in batches), sink)
    with png_folder(output) as save:
        return sum(save(*batch) for batch in batches)


def check_folder(output: Path) -> None:
    """The folder is replaced whole, so it must hold nothing but earlier output."""
    if output.is_file() or output.name.lower().endswith((*FORMATS, ".png", ".jpg")):
        raise InputError(f"{output} names a file; images are written into a folder, or a .npy file")
    if foreign := next((p for p in output.rglob("*") if not (p.is_dir() or _is_ours(p))), None):
        raise InputError(
            f"{output} holds files that vae-tf did not write, like {foreign.name}; "
            "name a new or empty folder"
        )


@contextmanager
def png_folder(output: Path) -> Iterator[Callable[[Iterable, np.ndarray], int]]:
    check_folder(output)
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Software", SOFTWARE)

    def save(names: Iterable, pixels: np.ndarray) -> int:
        for name, image in zip(
            names, (255 * pixels.clip(0, 1)).round().astype(np.uint8), strict=True
        ):
            file = _free_file(folder, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            picture = Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)
            picture.save(file, "PNG", pnginfo=mark, compress_level=3)
        return len(pixels)

    with whole_folder(output.resolve()) as folder:
        yield save
        check_folder(output)


def _free_file(folder: Path, name: object) -> Path:
    if not isinstance(name, str):
        return folder / f"{name:06}.png"
    file = folder.joinpath(*(part for part in PurePosixPath(name).parts if part not in ("/", "..")))
    free = file.with_suffix(".png")
    while free.exists():  # as with a.jpg beside a.png
        free = free.with_stem(f"{free.stem}_{file.suffix[1:]}")
    return free


def _is_ours(file: Path) -> bool:
    try:
        with Image.open(file, formats=["PNG"]) as image:
            return image.info.get("Software") == SOFTWARE
    except OSError:
        return False
