"""The rules of `pixels.decode` in TensorFlow operations, for an export's `*_bytes` signatures.

TensorFlow's decoders ignore EXIF data, so a photo that is stored on its side stays on its side.
"""

import tensorflow as tf

from vae_tf.schema.description import Images

_LUMA = (0.299, 0.587, 0.114)
_BIT_DEPTH_AT = 24


def decode_in_graph(files: tf.Tensor, images: Images) -> tf.Tensor:
    """`[n]` encoded PNG or JPEG files as uint8 `[n, height, width, channels]`."""
    return tf.map_fn(
        lambda file: _decode(file, images),
        files,
        fn_output_signature=tf.TensorSpec(images.shape, tf.uint8),
    )


def _decode(file: tf.Tensor, images: Images) -> tf.Tensor:
    colours = tf.cond(tf.io.is_jpeg(file), lambda: _jpeg(file), lambda: _png_on_white(file))
    if images.shape[2] == 1:
        colours = tf.round(tf.reduce_sum(colours * _LUMA, axis=-1, keepdims=True))
    resized = tf.image.resize(colours, images.shape[:2], "bilinear", antialias=True)
    return tf.saturate_cast(tf.round(resized), tf.uint8)


def _jpeg(file: tf.Tensor) -> tf.Tensor:
    # Pillow's method; TensorFlow's default is a faster and rougher one.
    return tf.cast(tf.io.decode_jpeg(file, 3, dct_method="INTEGER_ACCURATE"), tf.float32)


def _png_on_white(file: tf.Tensor) -> tf.Tensor:
    rgba = tf.cast(tf.io.decode_png(file, 4), tf.float32)
    alpha = rgba[..., 3:]
    # To an opaque file of 1, 2 or 4 bits, TensorFlow adds an alpha of 1, 3 or 15 and not of 255.
    bit_depth = tf.cast(
        tf.io.decode_raw(tf.strings.substr(file, _BIT_DEPTH_AT, 1), tf.uint8), tf.float32
    )
    opacity = tf.where(tf.reduce_all(alpha == 2**bit_depth - 1), 1.0, alpha / 255)
    return tf.round(rgba[..., :3] * opacity + 255 * (1 - opacity))
