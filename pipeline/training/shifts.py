"""Moves training images by a pixel or so, which keeps a long run from memorising them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# Shifting stops below this share of the peak rate, so that the model ends on the real images.
LOWEST_RATE_SHARE = 0.4


def shifted(images: np.ndarray, most: int, random: np.random.Generator) -> np.ndarray:
    """Each of `[batch, height, width, channels]` by up to `most` pixels along both axes."""
    padded = np.pad(images, [(0, 0), (most, most), (most, most), (0, 0)], "edge")
    windows = sliding_window_view(padded, images.shape[1:], axis=(1, 2, 3))
    down, right = random.integers(2 * most + 1, size=(2, len(images)))
    return windows[np.arange(len(images)), down, right, 0]
