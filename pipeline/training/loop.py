"""Calls of `VAE.learn`: many inside one compiled function, or each shared among replicas."""

import numpy as np
import tensorflow as tf

from vae_tf import VAE
from vae_tf.fitting import steps_per_call
from vae_tf.model import FIGURES

from ..examples import Examples
from . import replicas


class Loop:
    def __init__(self, model: VAE, batch_size: int) -> None:
        self.model, self.batch_size = model, batch_size
        self.max_steps = steps_per_call(batch_size * int(np.prod(model.schema.shape)))
        self._compiled = tf.function(self._steps, jit_compile=model.jit_compile, autograph=False)

    def __call__(self, examples: Examples, rates: np.ndarray) -> np.ndarray:
        """One step for each rate, up to the first non-finite loss. Returns `[steps, FIGURES]`."""

        def padded(array: np.ndarray, *step_shape: int) -> np.ndarray:
            # One shape for every call, so that it compiles once.
            array = array.reshape(len(rates), *step_shape)
            return np.pad(array, [(0, self.max_steps - len(rates))] + [(0, 0)] * len(step_shape))

        x, condition = padded(examples.x, self.batch_size, -1), padded(examples.condition, -1)
        done, figures = self._compiled(x, condition, padded(rates), np.int32(len(rates)))
        return figures.numpy()[: int(done)]

    def _steps(
        self, x: tf.Tensor, condition: tf.Tensor, rates: tf.Tensor, count: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        def step(index: tf.Tensor, figures: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            self.model.optimizer.learning_rate.assign(rates[index])
            latest = self.model.learn(x[index], condition[index])
            row = tf.stack([latest[name] for name in FIGURES])
            return index + 1, tf.tensor_scatter_nd_update(figures, [[index]], [row])

        def goes_on(index: tf.Tensor, figures: tf.Tensor) -> tf.Tensor:
            return (index < count) & tf.reduce_all(tf.math.is_finite(figures))

        start = (tf.constant(0), tf.zeros([self.max_steps, len(FIGURES)]))
        return tf.while_loop(goes_on, step, start, parallel_iterations=1)


class ReplicatedLoop:
    """As `Loop`, with each replica given only its own rows of each batch."""

    max_steps = 10

    def __init__(self, model: VAE, batch_size: int) -> None:
        self.model, self.batch_size, self.strategy = model, batch_size, replicas.strategy()
        replicas.clip_after_summing(model.optimizer)
        self._traced = tf.function(self._step, autograph=False)

    def __call__(self, examples: Examples, rates: np.ndarray) -> np.ndarray:
        figures = []
        for batch, rate in zip(examples.chunks(self.batch_size), rates, strict=True):
            figures.append(self._traced(self._shares(batch), tf.constant(rate)).numpy())
            if not np.isfinite(figures[-1]).all():
                break
        return np.array(figures)

    def _shares(self, batch: Examples) -> Examples:
        shares = list(batch.chunks(self.batch_size // self.strategy.num_replicas_in_sync))
        return self.strategy.experimental_distribute_values_from_function(
            lambda replica: tuple(map(tf.constant, shares[replica.replica_id_in_sync_group]))
        )

    def _step(self, shares: Examples, rate: tf.Tensor) -> tf.Tensor:
        def learn(x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
            latest = self.model.learn(x, condition)
            return tf.stack([latest[name] for name in FIGURES])

        self.model.optimizer.learning_rate.assign(rate)
        return self.strategy.reduce("MEAN", self.strategy.run(learn, shares), axis=None)
