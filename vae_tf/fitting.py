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

from vae_tf.loops import fold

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
    """Makes `train_function`s that run ahead of Keras, which goes on counting single steps.

    `unpack` gives a batch's examples and any conditions. The rest of it need not suit XLA.
    """

    def __init__(self, model: keras.Model, unpack: Callable[[Any], tuple]) -> None:
        self.model, self.unpack = model, unpack
        self._compiled = tf.function(self._steps, jit_compile=True, autograph=False)

    def train_function(self) -> Callable[[Iterator], dict]:
        # Keras passes the same iterator throughout an epoch.
        logs_of: Callable = lru_cache(maxsize=1)(self._logs)
        return lambda batches: next(logs_of(batches))

    def _logs(self, batches: Iterator) -> Iterator[dict]:
        used = ([part for part in self.unpack(batch) if part is not None] for batch in batches)
        for shapes, alike in groupby(used, lambda batch: [part.shape for part in batch]):
            size = steps_per_call(sum(shape.num_elements() for shape in shapes))
            while group := list(islice(alike, size)):
                # One shape for every call, so that it compiles once.
                padded = group + group[:1] * (size - len(group))
                stacked = [tf.stack(parts) for parts in zip(*padded, strict=True)]
                logs = self._compiled(stacked, tf.constant(len(group)))
                yield from [{name: value.numpy() for name, value in logs.items()}] * len(group)

    def _steps(self, stacked: list[tf.Tensor], count: tf.Tensor) -> dict:
        def step(index: tf.Tensor, nothing: tuple) -> tuple:
            self.model.train_step(tuple(part[index] for part in stacked))
            return nothing

        fold(step, (), count)
        return self.model.get_metrics_result()
