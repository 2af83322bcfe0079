"""q(z|x): location + scale * noise (Kingma and Welling 2014, section 2.4), then any couplings."""

import math
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from keras import layers
from tensorflow_probability import distributions as tfd

from vae_tf.flows import Couplings
from vae_tf.networks import projection, silu
from vae_tf.seeds import Seed, for_own_rows, normal
from vae_tf.spec import BOUNDED, ModelSpec

MIN_SCALE = 1e-4
CONTEXT_SIZE = 64


def location_scale(
    family: str, loc: tf.Tensor, scale: tf.Tensor, degrees_of_freedom: float
) -> tfd.Distribution:
    match family:
        case "laplace":
            return tfd.Laplace(loc, scale)
        case "logistic":
            return tfd.Logistic(loc, scale)
        case "student_t":
            return tfd.StudentT(degrees_of_freedom, loc, scale)
        case "uniform":
            return tfd.Uniform(loc - scale, loc + scale)
        case "triangular":
            return tfd.Triangular(loc - scale, loc + scale, peak=loc)
    return tfd.Normal(loc, scale)


def positive(raw: tf.Tensor) -> tf.Tensor:
    """A scale that is 1 where `raw` is 0."""
    return tf.nn.softplus(raw + math.log(math.e - 1)) + MIN_SCALE


@dataclass(frozen=True)
class Encoding:
    """The posteriors of one batch."""

    spec: ModelSpec
    couplings: Couplings
    loc: tf.Tensor
    scale: tf.Tensor
    # The Cholesky factor of an elliptical posterior; its diagonal is `scale`.
    scale_tril: tf.Tensor | None
    context: tf.Tensor | None

    def distribution(self) -> tfd.Distribution:
        return self.couplings.transform(self.base(), self.context)

    def base(self) -> tfd.Distribution:
        return self._family(self.loc, self.scale, self.scale_tril)

    def standard(self) -> tfd.Distribution:
        """The noise: this family at location 0 and scale 1."""
        size = self.spec.latent_size
        identity = None if self.scale_tril is None else tf.eye(size)
        return self._family(tf.zeros(size), tf.ones(size), identity)

    def sample(self, k: int, seed: Seed, shared_noise: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """Reparameterised draws `[k, batch, latent]` and their log densities `[k, batch]`.

        With `shared_noise`, a row's draws do not depend on its place in the batch, and come in
        opposite pairs, in which the linear part of an estimate's error cancels.
        """
        standard = self.standard()

        def draw_noise(rows: tf.Tensor | int) -> tf.Tensor:
            if self.spec.posterior in ("gaussian", "elliptical", "flow"):
                return normal([k, rows, self.spec.latent_size], seed)
            return standard.sample([k, rows], seed=seed)

        if shared_noise:
            half = draw_noise(1)[: (k + 1) // 2]
            noise = tf.concat([half, -half], axis=0)[:k]
        else:
            noise = for_own_rows(draw_noise, tf.shape(self.loc)[0], 1)
        if self.spec.posterior in BOUNDED:
            noise = tf.clip_by_value(noise, -1 + 1e-6, 1 - 1e-6)  # no density on the bounds
        # The density comes from the noise: rounding could put z itself outside a bounded support.
        log_density = standard.log_prob(noise) - tf.reduce_sum(tf.math.log(self.scale), axis=-1)
        if self.scale_tril is None:
            z = self.loc + self.scale * noise
        else:
            noise += tf.zeros_like(self.loc)
            z = self.loc + tf.einsum("bij,kbj->kbi", self.scale_tril, noise)
        z, log_det = self.couplings.apply(z, self.context)
        return z, log_density - log_det

    def log_prob(self, z: tf.Tensor) -> tf.Tensor:
        """As `distribution().log_prob`, with one pass through the couplings."""
        z, log_det = self.couplings.apply(z, self.context, inverse=True)
        return self.base().log_prob(z) + log_det

    def center(self) -> tf.Tensor:
        return self.couplings.apply(self.loc, self.context)[0]

    def spread(self) -> tf.Tensor:
        """Each latent's standard deviation; estimated from fixed draws behind couplings."""
        if self.couplings.held:
            return tf.math.reduce_std(self.sample(64, (0, 0), shared_noise=True)[0], axis=0)
        return self.base().stddev()

    def _family(
        self, loc: tf.Tensor, scale: tf.Tensor, scale_tril: tf.Tensor | None
    ) -> tfd.Distribution:
        family, degrees = self.spec.posterior, self.spec.degrees_of_freedom
        if family == "elliptical":
            return tfd.MultivariateNormalTriL(loc, scale_tril)
        if family == "elliptical_t":
            operator = tf.linalg.LinearOperatorLowerTriangular(scale_tril, is_non_singular=True)
            return tfd.MultivariateStudentTLinearOperator(degrees, loc, operator)
        return tfd.Independent(location_scale(family, loc, scale, degrees), 1)


class Posterior(layers.Layer):
    """Reads an `Encoding` off the encoder's output and the one-hot condition."""

    def __init__(self, hidden_shape: tuple[int, ...], classes: int, spec: ModelSpec) -> None:
        super().__init__(name="posterior")
        self.spec = spec
        self.couplings = Couplings(spec, spec.posterior == "flow", CONTEXT_SIZE)
        hidden = keras.Input(hidden_shape)
        inputs, source = [hidden], hidden
        if classes:
            inputs.append(keras.Input((classes,)))
            width = hidden_shape[-1]
            label = layers.Reshape((1,) * (len(hidden_shape) - 1) + (width,))
            mixed = layers.Dense(width)(hidden) + label(layers.Dense(width)(inputs[1]))
            source = hidden + layers.Activation(silu)(mixed)
        size = spec.latent_size
        outputs = {"loc": projection(source, size, 1.0), "scale": projection(source, size)}
        if spec.posterior.startswith("elliptical") and size > 1:
            outputs["lower"] = projection(source, size * (size - 1) // 2)
        if self.couplings.held:
            outputs["context"] = projection(source, CONTEXT_SIZE, 1.0)
        self.head = keras.Model(inputs, outputs)
        self.built = True

    def encode(self, hidden: tf.Tensor, condition: tf.Tensor | None) -> Encoding:
        outputs = self.head([hidden] if condition is None else [hidden, condition])
        # Under mixed precision, densities stay in float32.
        outputs = {name: tf.cast(output, tf.float32) for name, output in outputs.items()}
        scale = positive(outputs["scale"])
        scale_tril = None
        if self.spec.posterior.startswith("elliptical"):
            lower = outputs.get("lower", scale[:, :0])
            scale_tril = scale[..., None] * _unit_lower_triangle(lower, self.spec.latent_size)
        return Encoding(
            self.spec, self.couplings, outputs["loc"], scale, scale_tril, outputs.get("context")
        )


def _unit_lower_triangle(below_diagonal: tf.Tensor, size: int) -> tf.Tensor:
    if size == 1:
        return tf.ones([tf.shape(below_diagonal)[0], 1, 1])
    # Scaled down, as a row sums up to `size` of these and its variance would swing with them.
    lower = tfp.math.fill_triangular(below_diagonal / np.sqrt(size))
    return tf.pad(lower, [[0, 0], [1, 0], [0, 1]]) + tf.eye(size)
