"""Training on several devices or hosts, each with a copy of the model, through tf.distribute.

Across hosts the chief decides everything and tells the workers, so they need no shared disk.
"""

import atexit
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from vae_tf.errors import RunError

from .. import cluster

OWN_FAULTS = (tf.errors.ResourceExhaustedError, tf.errors.InvalidArgumentError)


@cache
def strategy() -> tf.distribute.Strategy:
    if cluster.has_workers():
        joined = tf.distribute.MultiWorkerMirroredStrategy()
        if not cluster.is_worker():
            atexit.register(_dismiss_workers)
        return joined
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) > 1:
        return tf.distribute.MirroredStrategy([device.name for device in devices])
    return tf.distribute.get_strategy()


def count() -> int:
    return strategy().num_replicas_in_sync


def clip_after_summing(optimizer: keras.Optimizer) -> None:
    """Keras clips each replica's gradient before it sums them, which is not one device's update."""
    clip, summed = optimizer._clip_gradients, optimizer._all_reduce_sum_gradients
    optimizer._clip_gradients = lambda gradients: clip(
        [gradient for gradient, _ in summed((gradient, None) for gradient in gradients)]
    )
    optimizer._all_reduce_sum_gradients = list


def tell(**message: Any) -> None:
    """Sends from the chief what each worker's `hear` returns."""
    if cluster.has_workers():
        text = np.frombuffer(json.dumps(message).encode(), np.uint8)
        from_chief(np.array(len(text)))
        from_chief(text)


def hear() -> dict[str, Any]:
    length = from_chief(np.array(0))
    return json.loads(from_chief(np.zeros(length, np.uint8)).tobytes())


def from_chief(array: np.ndarray) -> np.ndarray:
    """The chief's `array` on every host; each passes one of the same shape and type."""
    if not cluster.has_workers():
        return array

    def share(context: Any) -> tf.Tensor:
        # Adding -0.0 in float64 changes no bit of a float32 or of a count.
        is_source = context.replica_id_in_sync_group == 0
        return tf.constant(array.astype(float) if is_source else np.full(array.shape, -0.0))

    with together():
        shares = strategy().experimental_distribute_values_from_function(share)
        return np.asarray(strategy().reduce("SUM", shares, axis=None)).astype(array.dtype)


_unfinished: list[None] = []


@contextmanager
def together() -> Iterator[None]:
    """Around work that all hosts do at once. If it breaks off, they are out of step for good."""
    _unfinished.append(None)
    yield
    _unfinished.pop()


@contextmanager
def losing_hosts_explained() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        if not (_unfinished and cluster.has_workers()) or isinstance(error, OWN_FAULTS):
            raise
        raise RunError(
            f"lost touch with another host ({type(error).__name__}); see its output. "
            "Run `vae-tf resume latest` on every host to go on"
        ) from error


def _dismiss_workers() -> None:
    if not _unfinished:
        tell()
