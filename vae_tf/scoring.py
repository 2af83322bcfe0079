"""How strange an example is."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from vae_tf import inference
from vae_tf.model import VAE

Batches = Iterable[tuple[np.ndarray, np.ndarray]]


class Scores(NamedTuple):
    score: tf.Tensor
    is_anomaly: tf.Tensor
    p_value: tf.Tensor
    log_likelihood: tf.Tensor
    contributions: tf.Tensor
    expected: tf.Tensor


class Scorer:
    def __init__(
        self, model: VAE, reference: Batches, calibration: Batches, false_alarm_rate: float
    ) -> None:
        self.model, self.false_alarm_rate = model, false_alarm_rate
        self.calibration = np.zeros(1, np.float32)

    def __call__(self, x: tf.Tensor, condition: tf.Tensor) -> Scores:
        x = self.model.likelihood.observe(x, None)
        e = inference.estimate(self.model, x, 8, 2, (0, 0), condition, shared_noise=True)
        return Scores(-e.log_likelihood, e.kl > 0, e.kl, e.log_likelihood, x, x)
