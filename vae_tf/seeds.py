"""Stateless random numbers, so that any step can be replayed bit for bit."""

from collections.abc import Callable
from typing import TypeAlias

import tensorflow as tf

Seed: TypeAlias = tf.Tensor | tuple[int, int]

_MULTIPLIER = 1_664_525  # of a full-period linear congruential generator modulo 2^32


def substream(seed: Seed, index: tf.Tensor | int) -> tf.Tensor:
    """Another seed for each index. The generators scramble it, so arithmetic is enough."""
    seed = tf.cast(seed, tf.int32)
    return tf.stack([seed[0] * _MULTIPLIER + tf.cast(index, tf.int32) + 1, seed[1]])


def uniform(shape: tf.Tensor | list, seed: Seed) -> tf.Tensor:
    """In (0, 1), from a keyed hash of each value's position.

    Under XLA on a CPU, TensorFlow's Philox took 40% of a training step. This fuses into whatever
    uses it, and gives the same numbers with XLA as without.
    """
    first, second = tf.unstack(tf.bitcast(tf.cast(seed, tf.int32), tf.uint32), 2)
    positions = tf.bitcast(tf.range(tf.reduce_prod(shape)), tf.uint32)
    key = _scramble(_scramble(first) + second)
    bits = _scramble(_scramble(positions + key) ^ _scramble(_scramble(second) ^ first))
    top_bits = tf.bitcast(tf.bitwise.right_shift(bits, 9), tf.int32)
    return tf.reshape((tf.cast(top_bits, tf.float32) + 0.5) / 2**23, shape)


def normal(shape: tf.Tensor | list, seed: Seed) -> tf.Tensor:
    return tf.math.ndtri(uniform(shape, seed))


def for_own_rows(
    draw: Callable[[tf.Tensor], tf.Tensor], rows: tf.Tensor, axis: int = 0
) -> tf.Tensor:
    """This replica's share of the global batch's noise, so that replicas change no gradient."""
    replica = tf.distribute.get_replica_context()
    if replica is None or replica.num_replicas_in_sync == 1:
        return draw(rows)
    own = rows * replica.replica_id_in_sync_group + tf.range(rows)
    return tf.gather(draw(rows * replica.num_replicas_in_sync), own, axis=axis)


def _scramble(bits: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's 32-bit finaliser: each input bit flips half of the output bits."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ tf.bitwise.right_shift(bits, shift)) * tf.constant(factor, tf.uint32)
    return bits ^ tf.bitwise.right_shift(bits, 16)
