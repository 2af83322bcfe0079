"""What every likelihood offers."""

from abc import ABC, abstractmethod

import tensorflow as tf
from keras import layers

from vae_tf.schema import Schema
from vae_tf.seeds import Seed
from vae_tf.spec import ModelSpec


class Likelihood(layers.Layer, ABC):
    """Examples are flat model values `[batch, size]`; features are `[..., batch, features]`."""

    # What the decoder must put out for one example.
    feature_shape: tuple[int, ...]
    # Whether probabilities are of 8-bit values, so that bits per dimension mean something.
    is_eight_bit = False

    def __init__(self, schema: Schema, spec: ModelSpec, name: str) -> None:
        super().__init__(name=name, dtype="float32")
        self.schema, self.spec = schema, spec
        self.built = True

    def adapt(self, x: tf.Tensor) -> None:
        """Starts from the data's own distribution, whatever z is."""

    def observe(self, x: tf.Tensor, seed: Seed | None) -> tf.Tensor:
        """The example as this likelihood sees it: at random given a seed, else the likeliest."""
        return x

    @abstractmethod
    def log_prob(self, features: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        """One term for each pixel or column; NaN in `x` means missing and counts as zero."""

    def log_prob_of_gaps(self, features: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        """Of which cells are missing, per example, where that is modelled."""
        return tf.constant(0.0)

    @abstractmethod
    def mean(self, features: tf.Tensor) -> tf.Tensor: ...

    def sample(self, features: tf.Tensor, seed: Seed) -> tf.Tensor:
        """Pictures are shown as their mean: noise that is independent per pixel adds nothing."""
        return self.mean(features)
