"""Loops inside a graph."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def fold(step: Callable[[tf.Tensor, Any], Any], start: Any, rounds: tf.Tensor | int) -> Any:
    """`state = step(index, state)` for each round, one at a time and inside the graph."""

    def body(index: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        state = step(index, state)
        return index + 1, tf.nest.map_structure(
            lambda new, old: tf.ensure_shape(new, old.shape), state, start
        )

    state = (tf.constant(0), start)
    return tf.while_loop(lambda index, _: index < rounds, body, state, parallel_iterations=1)[1]
