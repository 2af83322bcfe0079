"""p(z): a fixed or learned density over the top level, then any couplings."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from tensorflow_probability import distributions as tfd

from vae_tf.flows import Couplings, level_starts
from vae_tf.mixture import DiagonalMixture
from vae_tf.posteriors import Encoding, location_scale, positive
from vae_tf.spec import ModelSpec

# The mixture expands its squares, so float32 would lose the density of a narrower component.
MIN_COMPONENT_SCALE = 0.02


class Prior(layers.Layer):
    def __init__(self, input_shape: tuple[int, ...], spec: ModelSpec) -> None:
        super().__init__(name="prior", dtype="float32")
        self.spec = spec
        self.top_size = [*level_starts(spec), spec.latent_size][0]
        self.couplings = Couplings(spec, spec.prior == "flow")
        if spec.prior == "mixture":
            shape = (spec.components, self.top_size)
            self.logits = self.add_weight((spec.components,), "zeros", name="logits")
            self.loc = self.add_weight(shape, keras.initializers.RandomNormal(0, 0.5), name="loc")
            self.scale = self.add_weight(shape, "zeros", name="scale")
        if spec.prior == "vamp":
            self.pseudo_inputs = self.add_weight(
                (spec.components, *input_shape), "random_normal", name="pseudo_inputs"
            )
        self.built = True

    def adapt(self, inputs: tf.Tensor) -> None:
        """Starts the pseudo-inputs at examples blurred with noise, so that none is stored as is."""
        if self.spec.prior == "vamp":
            picked = tf.gather(inputs, np.arange(self.spec.components) % len(inputs))
            self.pseudo_inputs.assign_add(0.5 * picked)

    def base(self, encode: Callable[[tf.Tensor], Encoding]) -> tfd.Distribution:
        """The density before the couplings. The VampPrior passes its inputs through `encode`."""
        spec = self.spec
        if spec.prior == "mixture":
            return self._mixture(self.logits, self.loc, positive(self.scale))
        if spec.prior == "vamp":  # Tomczak and Welling (2018), eq. 9
            pseudo = encode(tf.convert_to_tensor(self.pseudo_inputs))
            top = slice(None), slice(self.top_size)
            return self._mixture(tf.zeros(spec.components), pseudo.loc[top], pseudo.scale[top])
        zeros, ones = tf.zeros(spec.latent_size), tf.ones(spec.latent_size)
        return tfd.Independent(location_scale(spec.prior, zeros, ones, spec.degrees_of_freedom), 1)

    def log_prob(self, base: tfd.Distribution, z: tf.Tensor) -> tf.Tensor:
        z, log_det = self.couplings.apply(z, inverse=True)
        return base.log_prob(z) + log_det

    def _mixture(self, logits: tf.Tensor, loc: tf.Tensor, scale: tf.Tensor) -> DiagonalMixture:
        """Over the top level; the levels below start as standard Gaussians."""
        below = [[0, 0], [0, self.spec.latent_size - self.top_size]]
        return DiagonalMixture(
            tf.convert_to_tensor(logits),
            tf.pad(loc, below),
            tf.pad(scale + MIN_COMPONENT_SCALE, below, constant_values=1),
        )
