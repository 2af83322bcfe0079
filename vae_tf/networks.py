"""Encoders and decoders, sized from the data.

An encoder maps examples to a vector or a feature map; the posterior reads its parameters off that.
A decoder maps `z`, followed by the one-hot condition if there is one, to the likelihood's features.
"""

import math
from typing import NamedTuple

import keras
import tensorflow as tf
from keras import layers

from vae_tf.errors import InputError
from vae_tf.spec import ModelSpec

COARSEST_GRID = 7
# A latent size that gives each cell of the coarsest grid this many values keeps its layout.
MIN_LATENTS_PER_CELL = 4


def silu(x: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own has a custom gradient, which makes loading an export noisy."""
    return x * tf.sigmoid(x)


ACTIVATIONS = {"silu": silu, "relu": "relu", "tanh": "tanh"}


def small_weights(scale: float = 0.1) -> keras.Initializer:
    """For last layers and residual branches, so that a network starts close to its bias."""
    return keras.initializers.VarianceScaling(scale**2, "fan_in", "uniform")


def encoder_for(shape: tuple[int, ...], spec: ModelSpec) -> keras.Model:
    inputs = keras.Input(shape)
    if spec.network == "conv":
        hidden = _shrink(inputs, Pyramid.of(shape, spec.finest_grid), spec)
    else:
        hidden = _dense_stack(layers.Flatten()(inputs), spec.depth, spec)
    return keras.Model(inputs, hidden, name="encoder")


def decoder_for(shape: tuple[int, ...], classes: int, spec: ModelSpec) -> keras.Model:
    inputs = keras.Input((spec.latent_size + classes,))
    depth = spec.decoder_layers
    if spec.network == "conv":
        features = _grow(inputs, shape, depth, spec)
    else:
        # The likelihood holds the bias.
        last = layers.Dense(math.prod(shape), use_bias=False, kernel_initializer=small_weights(0.3))
        features = last(_dense_stack(inputs, depth, spec))
    return keras.Model(inputs, features, name="decoder")


def _dense_stack(hidden: keras.KerasTensor, depth: int, spec: ModelSpec) -> keras.KerasTensor:
    for index in range(depth):
        output = layers.Dense(spec.width, ACTIVATIONS[spec.activation])(hidden)
        hidden = hidden + output if spec.residual and index else output
    return hidden


class Pyramid(NamedTuple):
    """How an image is cut into patches and then halved down to a coarse grid."""

    patch: int
    halvings: int
    grid: tuple[int, int]

    @classmethod
    def of(cls, shape: tuple[int, ...], finest_grid: int) -> "Pyramid":
        def halvings_to(side: int) -> int:
            return max(0, math.ceil(math.log2(max(shape[:2]) / side)))

        total = halvings_to(COARSEST_GRID)
        patch_halvings = min(total, max(1, halvings_to(finest_grid)))
        grid = (math.ceil(shape[0] / 2**total), math.ceil(shape[1] / 2**total))
        return cls(2**patch_halvings, total - patch_halvings, grid)

    def margins(self, shape: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
        """The padding that makes the image a whole number of cells."""
        cell = self.patch * 2**self.halvings
        return tuple(
            (0, cells * cell - side) for cells, side in zip(self.grid, shape, strict=False)
        )


def keeps_layout(latent_size: int, cells: int) -> bool:
    return latent_size % cells == 0 and latent_size >= MIN_LATENTS_PER_CELL * cells


def _channels(level: int, spec: ModelSpec) -> int:
    return spec.width * (level + 2) // 2


def _residual_blocks(hidden: keras.KerasTensor, count: int, spec: ModelSpec) -> keras.KerasTensor:
    channels = hidden.shape[-1]
    for _ in range(count):
        branch = Conv2D(channels, 3, padding="same", activation=ACTIVATIONS[spec.activation])(
            hidden
        )
        hidden += layers.Dense(channels, kernel_initializer=small_weights(0.3))(branch)
    return hidden


def _shrink(image: keras.KerasTensor, pyramid: Pyramid, spec: ModelSpec) -> keras.KerasTensor:
    hidden = layers.ZeroPadding2D(pyramid.margins(image.shape[1:]))(image)
    for level in range(pyramid.halvings + 1):
        patches = Patches(2 if level else pyramid.patch)(hidden)
        hidden = _residual_blocks(layers.Dense(_channels(level, spec))(patches), spec.depth, spec)
    return hidden


def _grow(
    code: keras.KerasTensor, shape: tuple[int, ...], depth: int, spec: ModelSpec
) -> keras.KerasTensor:
    pyramid = Pyramid.of(shape, spec.finest_grid)
    channels = _channels(pyramid.halvings, spec)
    if keeps_layout(spec.latent_size, math.prod(pyramid.grid)):
        z, condition = code[:, : spec.latent_size], code[:, spec.latent_size :]
        hidden = layers.Dense(channels)(layers.Reshape((*pyramid.grid, -1))(z))
        if condition.shape[-1]:
            hidden += layers.Reshape((1, 1, channels))(layers.Dense(channels)(condition))
    else:
        flat = layers.Dense(math.prod(pyramid.grid) * channels, ACTIVATIONS[spec.activation])(code)
        hidden = layers.Reshape((*pyramid.grid, channels))(flat)
    for level in reversed(range(pyramid.halvings)):
        hidden = _residual_blocks(hidden, depth, spec)
        hidden = Patches(2, join=True)(layers.Dense(4 * _channels(level, spec))(hidden))
    last = layers.Dense(
        pyramid.patch**2 * shape[-1], use_bias=False, kernel_initializer=small_weights()
    )
    image = Patches(pyramid.patch, join=True)(last(_residual_blocks(hidden, depth, spec)))
    return layers.Cropping2D(pyramid.margins(shape))(image)


class Conv2D(layers.Conv2D):
    """A 3 x 3 convolution that under XLA is one matrix product, as XLA's own is slow on a CPU.

    Neighbours in a row are gathered before the product and those in a column summed after it,
    which moves less memory than gathering all nine. Stored weights go by this class's name.
    """

    def convolution_op(self, image: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        if not tf.__internal__.get_enclosing_xla_context() or tf.config.list_logical_devices("GPU"):
            return super().convolution_op(image, kernel)
        _, height, width, channels = image.shape
        padded = tf.pad(image, [(0, 0), (0, 0), (1, 1), (0, 0)])
        rows = tf.concat([padded[:, :, start : start + width] for start in range(3)], axis=-1)
        matrix = tf.reshape(tf.transpose(kernel, [1, 2, 0, 3]), [3 * channels, -1])
        product = tf.reshape(rows, [-1, 3 * channels]) @ matrix
        above, own, below = tf.split(
            tf.reshape(product, [-1, height, width, 3 * self.filters]), 3, -1
        )
        from_above = tf.pad(above[:, :-1], [(0, 0), (1, 0), (0, 0), (0, 0)])
        return own + from_above + tf.pad(below[:, 1:], [(0, 0), (0, 1), (0, 0), (0, 0)])


class Patches(layers.Layer):
    """Folds each square of pixels into channels, or with `join` unfolds them.

    With a dense layer this is a strided convolution, as one matrix product.
    """

    def __init__(self, size: int, join: bool = False) -> None:
        super().__init__()
        self.size, self.join = size, join

    def call(self, image: tf.Tensor) -> tf.Tensor:
        if self.size == 1:
            return image
        return (tf.nn.depth_to_space if self.join else tf.nn.space_to_depth)(image, self.size)


def projection(hidden: keras.KerasTensor, size: int, scale: float = 0.1) -> keras.KerasTensor:
    """A linear read-out of `size` values: cell by cell where the layout is kept, else global."""
    cells = math.prod(hidden.shape[1:-1])
    if cells > 1 and keeps_layout(size, cells):
        per_cell = layers.Dense(size // cells, kernel_initializer=small_weights(1.0))
        return layers.Flatten()(per_cell(hidden))
    return layers.Dense(size, kernel_initializer=small_weights(scale))(layers.Flatten()(hidden))


def has_keras_convolutions(network: keras.Layer) -> bool:
    is_convolution = "Conv" in type(network).__name__ and not isinstance(network, Conv2D)
    return is_convolution or any(map(has_keras_convolutions, getattr(network, "layers", [])))


def check_decoder(decoder: keras.Layer, input_size: int, feature_shape: tuple[int, ...]) -> None:
    shape = decoder(keras.Input((input_size,))).shape[1:]
    if math.prod(shape) != math.prod(feature_shape):
        raise InputError(f"the decoder puts out {shape}, but the likelihood needs {feature_shape}")
    last_layers = [decoder, *getattr(decoder, "layers", [])]
    activations = [layer.activation for layer in last_layers if hasattr(layer, "activation")]
    if activations and activations[-1] is keras.activations.sigmoid:
        raise InputError("remove the decoder's last sigmoid: the likelihood applies its own")
