"""PyOD's VAE with its defaults."""

import numpy as np
from pyod.models.vae import VAE


def scores(file: str) -> list[float]:
    split = np.load(file)
    return VAE(verbose=0).fit(split["train"]).decision_function(split["test"]).tolist()
