"""What the encoder is shown: model values, centred and with the gaps filled."""

import math

import numpy as np
import tensorflow as tf
from keras import layers

from vae_tf.schema import Images, Schema


def model_values(x: tf.Tensor, schema: Schema) -> tf.Tensor:
    """Flat float32 `[batch, size]`. Pixels may come as 0-1 floats, as 0-255 or as 16-bit."""
    x = tf.convert_to_tensor(x)
    size = math.prod(schema.shape)
    if x.shape.rank is not None and x.shape[1:].num_elements() not in (size, None):
        raise ValueError(f"expected a batch of examples shaped {schema.shape}, not {x.shape}")
    values = tf.reshape(tf.cast(x, tf.float32), [-1, size])
    if not isinstance(schema, Images):
        return values
    if x.dtype in (tf.uint8, tf.uint16):
        return values / x.dtype.max
    brightest = tf.reduce_max(tf.where(tf.math.is_nan(values), 0.0, values))
    white = tf.where(brightest > 256, 65535.0, tf.where(brightest > 1.5, 255.0, 1.0))
    return tf.where(values < 0, 0.0, tf.where(values > white, 1.0, values / white))


class Centring(layers.Layer):
    """Subtracts the mean example, which also stands in for missing values."""

    def __init__(self, schema: Schema, restore_mean: bool) -> None:
        super().__init__(name="centring", dtype="float32")
        self.shape = schema.shape
        self.is_image = isinstance(schema, Images)
        # A user's own encoder expects the values as they are.
        self.restore_mean = restore_mean
        size = math.prod(self.shape)
        self.mean = self.add_weight((size,), "zeros", trainable=False, name="mean")
        self.spread = self.add_weight((size,), "ones", trainable=False, name="spread")
        self.built = True

    def adapt(self, x: tf.Tensor) -> None:
        self.mean.assign(np.nanmean(x, axis=0))
        if not (self.is_image or self.restore_mean):
            self.spread.assign(np.nanstd(x, axis=0) + 1e-6)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        centred = tf.where(tf.math.is_nan(x), 0.0, (x - self.mean) / self.spread)
        return tf.reshape(centred + self.mean if self.restore_mean else centred, [-1, *self.shape])
