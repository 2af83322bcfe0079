"""Many training steps in one compiled call.

XLA copies the weights and the optimiser's state at each call, which on a CPU adds half to a step.
Keras's `steps_per_execution` does not help, as its loop is outside the compiled code.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, islice
from typing import Any

import keras
import numpy as np
import tensorflow as tf

# A call runs at most this many steps and holds at most this many values.
MAX_STEPS, MAX_VALUES = 50, 2**24
_BATCH_HOOKS = [name for name in vars(keras.callbacks.Callback) if "_batch_" in name]


def steps_per_call(values_per_step: int) -> int:
    return int(np.clip(MAX_VALUES // values_per_step, 1, MAX_STEPS))


def watch_batches(callbacks: Sequence[keras.callbacks.Callback]) -> bool:
    return any(
        getattr(getattr(callback, hook), "__func__", None)
        is not getattr(keras.callbacks.Callback, hook)
        for callback in callbacks
        for hook in _BATCH_HOOKS
    )


class GroupedSteps:
    """Makes `train_function`s that run ahead of Keras, which goes on counting single steps."""

    def __init__(self, model: keras.Model) -> None:
        self.model = model
        self._compiled = tf.function(self._steps, jit_compile=True, autograph=False)

    def train_function(self) -> Callable[[Iterator], dict]:
        # Keras passes the same iterator throughout an epoch.
        logs_of: Callable = lru_cache(maxsize=1)(self._logs)
        return lambda batches: next(logs_of(batches))

    def _logs(self, batches: Iterator) -> Iterator[dict]:
        for shapes, alike in groupby(batches, _shapes):
            size = steps_per_call(sum(shape.num_elements() for shape in shapes))
            while group := list(islice(alike, size)):
                # One shape for every call, so that it compiles once.
                padded = group + group[:1] * (size - len(group))
                stacked = _map_tensors(lambda *parts: tf.stack(parts), *padded)
                logs = self._compiled(stacked, tf.constant(len(group)))
                yield from [{name: value.numpy() for name, value in logs.items()}] * len(group)

    def _steps(self, stacked: Any, count: tf.Tensor) -> dict:
        def step(index: tf.Tensor) -> list[tf.Tensor]:
            self.model.train_step(_map_tensors(lambda part: part[index], stacked))
            return [index + 1]

        tf.while_loop(lambda index: index < count, step, [0], parallel_iterations=1)
        return self.model.get_metrics_result()


def _shapes(batch: Any) -> list[tf.TensorShape]:
    return [part.shape for part in tf.nest.flatten(batch) if isinstance(part, tf.Tensor)]


def _map_tensors(function: Callable, *batches: Any) -> Any:
    """A part that is absent, like the `y` of an unconditional model, stays so."""
    return tf.nest.map_structure(
        lambda *parts: function(*parts) if isinstance(parts[0], tf.Tensor) else None, *batches
    )
