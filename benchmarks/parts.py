"""The training rate of each posterior, prior and objective, in the default network for digits."""

from collections.abc import Iterator
from functools import partial
from typing import Any, get_args

import numpy as np

from vae_tf import VAE
from vae_tf.spec import PosteriorName, PriorName
from vae_tf_pipeline.config import TrainConfig
from vae_tf_pipeline.examples import Examples
from vae_tf_pipeline.training.loop import Loop
from vae_tf_pipeline.training.optimizers import optimizer_for

from .harness import print_table, seconds

BATCH, STEPS = 256, 20
PARTS: list[dict[str, Any]] = [
    *({"posterior": name} for name in get_args(PosteriorName)),
    *({"prior": name} for name in get_args(PriorName)[1:]),
    {"levels": 2},
    {"objective": "iwae", "samples": 5},
    {"objective": "tcvae", "beta": 4},
    {"objective": "mmd"},
]


def main() -> None:
    print_table(("settings", "first call, s", "examples a second", "of the first line"), _rows())


def _rows() -> Iterator[tuple]:
    pixels = np.random.default_rng(0).integers(256, size=(STEPS * BATCH, 784), dtype=np.uint8)
    examples, rates = Examples(pixels, np.zeros(len(pixels), np.int32)), []
    for settings in PARTS:
        model = VAE((28, 28, 1), likelihood="bernoulli", **settings)
        model.adapt(pixels)
        model.compile(optimizer_for(TrainConfig()))
        steps = partial(Loop(model, BATCH), examples, np.full(STEPS, 1e-4, np.float32))
        first = seconds(steps, 1)
        rates.append(len(pixels) / seconds(steps))
        name = ", ".join(f"`{key}={value}`" for key, value in settings.items())
        yield name, f"{first:.1f}", f"{rates[-1]:,.0f}", f"{rates[-1] / rates[0]:.0%}"
