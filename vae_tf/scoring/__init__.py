"""How strange an example is, and whether that is strange enough to flag."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from vae_tf.inputs import model_values
from vae_tf.likelihoods import Mixed
from vae_tf.model import VAE
from vae_tf.schema import Images
from vae_tf.scoring.base import Strangeness
from vae_tf.scoring.images import Typicality
from vae_tf.scoring.rows import SmoothedDensity
from vae_tf.serving.results import lowest_rate

# Examples and their conditions.
Batches = Iterable[tuple[np.ndarray, np.ndarray]]


class Scores(NamedTuple):
    score: tf.Tensor
    is_anomaly: tf.Tensor
    p_value: tf.Tensor
    log_likelihood: tf.Tensor


class Scorer:
    """Split conformal: a new normal example's p-value is at most p with chance at most p.

    That holds for any number of `calibration` examples, as long as they served nothing else.
    `reference` examples tell the score what is usual.
    """

    def __init__(
        self, model: VAE, reference: Batches, calibration: Batches, false_alarm_rate: float
    ) -> None:
        self.model = model
        kind = Typicality if isinstance(model.schema, Images) else Strangeness
        self.strangeness = (SmoothedDensity if isinstance(model.likelihood, Mixed) else kind)(model)
        specs = [
            tf.TensorSpec([None, math.prod(model.schema.shape)]),
            tf.TensorSpec([None], tf.int32),
        ]
        # Traced once, for fitting, calibrating and the export alike.
        self._measure = tf.function(self.strangeness.measure, specs, autograph=False)
        self.strangeness.fit(self._measure_all(reference))
        self.calibration = np.sort(self._score(tf.constant(self._measure_all(calibration))))
        # With too few examples for the rate asked, the lowest rate that they allow.
        self.false_alarm_rate = max(false_alarm_rate, lowest_rate(len(self.calibration)))

    def __call__(self, x: tf.Tensor, condition: tf.Tensor) -> Scores:
        measures, log_likelihood = self._measure(x, condition)
        score, count = self._score(measures), len(self.calibration)
        as_strange = count - tf.searchsorted(self.calibration, score, side="left")
        p_value = tf.cast(as_strange + 1, tf.float64) / (count + 1)
        return Scores(score, p_value <= self.false_alarm_rate, p_value, log_likelihood)

    def _score(self, measures: tf.Tensor) -> tf.Tensor:
        score = self.strangeness.score(measures)
        # Only a value that overflows the model gives no number, and it is as strange as can be.
        return tf.where(tf.math.is_finite(score), score, tf.float32.max)

    def _measure_all(self, batches: Batches) -> np.ndarray:
        schema = self.model.schema
        return np.concatenate([self._measure(model_values(x, schema), c)[0] for x, c in batches])
