"""Affine couplings (Dinh et al. 2017), which make both the flows and the latent hierarchy."""

import keras
import tensorflow as tf
import tensorflow_probability as tfp
from keras import layers

from vae_tf.networks import silu, small_weights
from vae_tf.spec import ModelSpec

CONDITIONER_WIDTH = 128
MOMENT_DRAWS = 1024


def level_starts(spec: ModelSpec) -> list[int]:
    """Where each level below the top begins in `z`."""
    return [level * spec.latent_size // spec.levels for level in range(1, spec.levels)]


class Coupled(tfp.distributions.TransformedDistribution):
    """Its moments have no closed form, so they are estimated."""

    def _mean(self) -> tf.Tensor:
        return tf.reduce_mean(self.sample(MOMENT_DRAWS, seed=(0, 0)), axis=0)

    def _stddev(self) -> tf.Tensor:
        return tf.math.reduce_std(self.sample(MOMENT_DRAWS, seed=(0, 0)), axis=0)


class Couplings(layers.Layer):
    """Each step holds some latents fixed, and from them shifts and scales the others.

    Holding the levels above gives a top-down hierarchy; holding alternate halves gives a flow.
    """

    def __init__(self, spec: ModelSpec, is_flow: bool, context_size: int = 0) -> None:
        super().__init__()
        half = spec.latent_size // 2
        halves = [half * (-1) ** step for step in range(spec.flow_steps if is_flow else 0)]
        # A negative count holds the last latents.
        self.held = (*level_starts(spec), *halves)
        self.conditioners = [
            keras.Sequential(
                [
                    keras.Input((abs(held) + context_size,)),
                    layers.Dense(CONDITIONER_WIDTH, silu),
                    layers.Dense(
                        2 * (spec.latent_size - abs(held)), kernel_initializer=small_weights()
                    ),
                ]
            )
            for held in self.held
        ]
        self.built = True

    def transform(
        self, base: tfp.distributions.Distribution, context: tf.Tensor | None = None
    ) -> tfp.distributions.Distribution:
        if not self.held:
            return base
        return Coupled(base, self.bijector(context))

    def bijector(self, context: tf.Tensor | None = None) -> tfp.bijectors.Bijector:
        return tfp.bijectors.Inline(
            forward_fn=lambda z: self.apply(z, context)[0],
            inverse_fn=lambda z: self.apply(z, context, inverse=True)[0],
            inverse_log_det_jacobian_fn=lambda z: self.apply(z, context, inverse=True)[1],
            forward_min_event_ndims=1,
        )

    def apply(
        self, z: tf.Tensor, context: tf.Tensor | None = None, inverse: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The moved points, and the log determinant of that move."""
        if context is not None:
            z += tf.zeros_like(context[..., :1])
            context += tf.zeros_like(z[..., :1])
        log_det = tf.zeros_like(z[..., 0])
        steps = list(zip(self.held, self.conditioners, strict=True))
        for held, conditioner in reversed(steps) if inverse else steps:
            order = 1 if held > 0 else -1
            fixed, moved = (z[..., :held], z[..., held:])[::order]
            inputs = fixed if context is None else tf.concat([fixed, context], axis=-1)
            outputs = tf.cast(conditioner(tf.reshape(inputs, [-1, inputs.shape[-1]])), tf.float32)
            shift, raw = (tf.reshape(part, tf.shape(moved)) for part in tf.split(outputs, 2, -1))
            log_scale = 3 * tf.tanh(raw / 3)  # bounded, so that no step can overflow
            if inverse:
                moved = (moved - shift) * tf.exp(-log_scale)
            else:
                moved = moved * tf.exp(log_scale) + shift
            log_det += (-1 if inverse else 1) * tf.reduce_sum(log_scale, axis=-1)
            z = tf.ensure_shape(tf.concat([fixed, moved][::order], axis=-1), z.shape)
        return z, log_det
