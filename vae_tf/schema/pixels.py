"""Image files and arrays to a model's raw pixels. `graph_pixels` repeats the rules in TensorFlow.

The rules: turn upright by EXIF, keep the high byte of 16 bits, put transparency on white, convert
to grey by ITU-R 601 luma if the model is grey, and stretch to size with an antialiased bilinear
filter.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from vae_tf.errors import InputError
from vae_tf.schema.description import Images

FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF")
# Where Pillow refuses to open a file.
MAX_PIXELS = 178_956_970
# A large JPEG decodes much faster at a fraction of its size; this margin keeps the result close.
_DRAFT_MARGIN = 4
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F")


@contextmanager
def _opened(file: bytes | Path) -> Iterator[Image.Image]:
    name = "The image" if isinstance(file, bytes) else str(file)
    try:
        with Image.open(
            io.BytesIO(file) if isinstance(file, bytes) else file, "r", FORMATS
        ) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} is too large: {error} Save a smaller copy.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{name} is damaged, or is no {', '.join(FORMATS)} image.") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"{name} is damaged or unreadable ({error}).") from error


def native_shape(file: bytes | Path) -> tuple[int, int, int]:
    """Upright height, width and channels (1 or 3), from the header alone."""
    with _opened(file) as image:
        width, height = image.size
        # Looking for EXIF data that a PNG's header does not announce would decode the file.
        if "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
            width, height = height, width
        return height, width, 1 if image.mode in _GREY_MODES else 3


def decode(file: bytes | Path, images: Images) -> np.ndarray:
    """One encoded file as uint8 `[height, width, channels]`."""
    with _opened(file) as image:
        side = _DRAFT_MARGIN * max(images.shape[:2])
        image.draft(None, (side, side))
        ImageOps.exif_transpose(image, in_place=True)
        return _fit(_eight_bits(image), images)


def _eight_bits(image: Image.Image) -> Image.Image:
    if image.mode not in ("I", "I;16", "I;16B", "I;16L", "F"):
        return image
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        grey = (values >> 8).astype(np.uint8)
    else:
        grey = _to_bytes(values, _required_white(values))
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _fit(image: Image.Image, images: Images) -> np.ndarray:
    height, width, channels = images.shape
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    mode = "L" if channels == 1 else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized).reshape(images.shape)


def white_level(dtype: np.dtype, lowest: float, highest: float) -> float | None:
    """The value that means white: 1, 255 or 65,535. None if these cannot be pixels."""
    levels = (1.0, 255.0, 65535.0)
    # Arithmetic on floats often leaves a rounding error just outside the range.
    slack = 1e-3 if dtype.kind == "f" else 0.0
    fits = (white for white in levels if lowest >= -slack and highest <= white * (1 + slack))
    return next(fits, None)


def _required_white(values: np.ndarray) -> float:
    lowest, highest = float(values.min(initial=0)), float(values.max(initial=0))
    white = white_level(values.dtype, lowest, highest)
    if white is None:
        raise InputError(
            f"Pixels must be finite and run from 0 to 1, to 255 or to 65,535; these run from "
            f"{lowest:g} to {highest:g}."
        )
    return white


def _to_bytes(values: np.ndarray, white: float) -> np.ndarray:
    if values.dtype == np.uint8 and white == 255:
        return values
    return np.rint(values.astype(np.float32) * (255 / white)).clip(0, 255).astype(np.uint8)


def conform(array: np.ndarray, images: Images, white: float | None = None) -> np.ndarray:
    """A batch, or one image of the model's size, as uint8 `[n, height, width, channels]`."""
    array = np.asarray(array)
    if array.dtype.kind not in "buif":
        raise InputError(f"Pixels must be numbers, not {array.dtype}.")
    array = _as_batch(array, images)
    if white is None:
        # Bytes of 0 and 1 are black and white to a two-tone model, and nearly black to any other.
        is_bytes = array.dtype == np.uint8 and not images.two_tone
        white = 255 if is_bytes else _required_white(array)
    array = _to_bytes(array, white)
    if array.shape[1:] == images.shape:
        return array
    fitted = np.empty((len(array), *images.shape), np.uint8)
    for position, image in enumerate(array[..., 0] if array.shape[-1] == 1 else array):
        fitted[position] = _fit(Image.fromarray(image), images)
    return fitted


def _as_batch(array: np.ndarray, images: Images) -> np.ndarray:
    if array.shape in (images.shape, images.shape[:2]):
        array = array[np.newaxis]
    elif array.ndim == 2 and array.shape[1] == np.prod(images.shape):
        array = array.reshape(len(array), *images.shape)
    batch = channels_last(array)
    if batch is None:
        raise InputError(
            f"An array of shape {array.shape} is no batch of images. Give [n, height, width] or "
            f"[n, height, width, channels]; the model's images have shape {images.shape}."
        )
    return batch


def channels_last(array: np.ndarray) -> np.ndarray | None:
    """As `[n, height, width, channels]` with 1, 3 or 4 channels; None if it has no such form."""
    if array.ndim == 3:
        return array[..., np.newaxis]
    if array.ndim == 4 and array.shape[3] in (1, 3, 4):
        return array
    if array.ndim == 4 and array.shape[1] in (1, 3, 4):
        return np.moveaxis(array, 1, 3)
    return None
