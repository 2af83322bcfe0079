"""Likelihoods that treat every value alike: for pixels, and the Gaussian for vectors too."""

import math
from abc import abstractmethod

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from vae_tf.likelihoods.base import Likelihood
from vae_tf.schema import Images, Schema
from vae_tf.seeds import Seed, for_own_rows, uniform
from vae_tf.spec import ModelSpec


class Elementwise(Likelihood):
    def __init__(self, schema: Schema, spec: ModelSpec, name: str, parameters: int = 1) -> None:
        super().__init__(schema, spec, name)
        self.size = math.prod(schema.shape)
        self.feature_shape = (*schema.shape[:-1], parameters * schema.shape[-1])
        self.bias = self.add_weight((self.size,), "zeros", name="bias")

    def adapt(self, x: tf.Tensor) -> None:
        self.bias.assign(_logit(np.nanmean(x, axis=0)))

    def log_prob(self, features: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        # Replaced first: masking a NaN afterwards would still poison the gradient.
        missing = tf.math.is_nan(x)
        return tf.where(missing, 0.0, self._log_prob(features, tf.where(missing, 0.0, x)))

    @abstractmethod
    def _log_prob(self, features: tf.Tensor, x: tf.Tensor) -> tf.Tensor: ...


def _logit(mean: np.ndarray) -> np.ndarray:
    mean = mean.clip(1e-3, 1 - 1e-3)
    return np.log(mean / (1 - mean))


class Bernoulli(Elementwise):
    """A grey pixel is the chance of white, drawn afresh each time it is seen."""

    def observe(self, x: tf.Tensor, seed: Seed | None) -> tf.Tensor:
        threshold = 0.5
        if seed is not None:
            threshold = for_own_rows(lambda rows: uniform([rows, self.size], seed), tf.shape(x)[0])
        return tf.where(tf.math.is_nan(x), x, tf.cast(x > threshold, tf.float32))

    def _log_prob(self, features: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        logits = features + self.bias
        # x l - softplus(l), whose log1p takes a twentieth of a dense training step under XLA.
        size = tf.abs(logits)
        return (x - 0.5) * logits - size / 2 - tf.math.log(1 + tf.exp(-size))

    def mean(self, features: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(features + self.bias)


class ContinuousBernoulli(Elementwise):
    """A density on [0, 1] (Loaiza-Ganem and Cunningham 2019)."""

    def _log_prob(self, features: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        return tfd.ContinuousBernoulli(features + self.bias).log_prob(x)

    def mean(self, features: tf.Tensor) -> tf.Tensor:
        return tfd.ContinuousBernoulli(features + self.bias).mean()


class LocationScale(Elementwise):
    """The scale is fixed, learned once for all examples (`shared`), or `decoded` from z."""

    min_scale = 1e-3

    def __init__(self, schema: Schema, spec: ModelSpec, name: str) -> None:
        super().__init__(schema, spec, name, 2 if spec.likelihood_scale == "decoded" else 1)
        if isinstance(spec.likelihood_scale, str):
            self.log_scale = self.add_weight((self.size,), "zeros", name="log_scale")

    def adapt(self, x: tf.Tensor) -> None:
        super().adapt(x)
        if isinstance(self.spec.likelihood_scale, str):
            self.log_scale.assign(np.log(np.nanstd(x, axis=0) / 2 + 10 * self.min_scale))

    def mean(self, features: tf.Tensor) -> tf.Tensor:
        loc = self._parameter(features, 0) + self.bias
        return tf.sigmoid(loc) if isinstance(self.schema, Images) else loc

    def scale(self, features: tf.Tensor) -> tf.Tensor:
        if not isinstance(self.spec.likelihood_scale, str):
            return tf.constant(self.spec.likelihood_scale)
        decoded = self._parameter(features, 1) if self.spec.likelihood_scale == "decoded" else 0.0
        return tf.exp(self.log_scale + decoded) + self.min_scale

    def _parameter(self, features: tf.Tensor, index: int) -> tf.Tensor:
        if self.spec.likelihood_scale != "decoded":
            return features
        parts = tf.reshape(features, [-1, 2, self.schema.shape[-1]])
        return tf.reshape(parts[:, index], tf.concat([tf.shape(features)[:-1], [self.size]], 0))


class Gaussian(LocationScale):
    def adapt(self, x: tf.Tensor) -> None:
        super().adapt(x)
        if not isinstance(self.schema, Images):
            self.bias.assign(np.nanmean(x, axis=0))

    def _log_prob(self, features: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        return tfd.Normal(self.mean(features), self.scale(features)).log_prob(x)

    def sample(self, features: tf.Tensor, seed: Seed) -> tf.Tensor:
        if isinstance(self.schema, Images):
            return self.mean(features)
        return tfd.Normal(self.mean(features), self.scale(features)).sample(seed=seed)


class DiscretisedLogistic(LocationScale):
    """The logistic's mass on each of 256 levels; black and white take the tails."""

    is_eight_bit = True

    def _log_prob(self, features: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        inverse_scale = 1 / self.scale(features)
        half_level = 0.5 / 255 * inverse_scale
        centred = (x - self.mean(features)) * inverse_scale
        # sigmoid(b) - sigmoid(a) = sigmoid(b) sigmoid(-a) (1 - exp(a - b)), which never cancels.
        is_black, is_white = x < 0.5 / 255, x > 254.5 / 255
        below_top = tf.where(is_white, 0.0, -tf.nn.softplus(-centred - half_level))
        above_bottom = tf.where(is_black, 0.0, -tf.nn.softplus(centred - half_level))
        width = tf.where(is_black | is_white, 0.0, tf.math.log(-tf.math.expm1(-2 * half_level)))
        return below_top + above_bottom + width
