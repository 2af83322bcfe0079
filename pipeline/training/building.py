"""The configured model, started from the data and compiled."""

import math
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import keras
import tensorflow as tf

from vae_tf import VAE, ModelSpec
from vae_tf.errors import InputError
from vae_tf.likelihoods import likelihood_for
from vae_tf.model import ADAPT_VALUES
from vae_tf.schema import Schema

from ..config import Config, TrainConfig
from ..dataset import Dataset
from ..examples import examples_of
from .optimizers import optimizer_for


class Layout(NamedTuple):
    """What a model takes: the data's own description, or that of the model it starts from."""

    schema: Schema
    classes: Sequence[str]

    @classmethod
    def of(cls, config: Config, dataset: Dataset) -> Self:
        return cls(dataset.schema, dataset.label_values if config.model.conditional else ())


def build(config: Config, dataset: Dataset, layout: Layout | None = None) -> VAE:
    keras.utils.set_random_seed(config.seed)
    (schema, classes), chosen = layout or Layout.of(config, dataset), config.model
    settings = chosen.model_dump(include=set(ModelSpec.model_fields))
    encoder = decoder = None
    if chosen.encoder:
        encoder = _own_network("encoder", chosen.encoder, schema.shape)
    if chosen.decoder:
        feature_shape = likelihood_for(schema, chosen).feature_shape
        code_size = chosen.latent_size + len(classes)
        decoder = _own_network("decoder", chosen.decoder, code_size, feature_shape)
    model = VAE(
        schema, encoder=encoder, decoder=decoder, classes=classes, seed=config.seed, **settings
    )
    sample = dataset.head("train", min(10_000, max(64, ADAPT_VALUES // math.prod(schema.shape))))
    model.adapt(examples_of(sample, model).x, dataset.size("train"))
    is_replicated = tf.distribute.get_strategy().num_replicas_in_sync > 1
    model.compile(optimizer_for(config.train), jit_compile=False if is_replicated else "auto")
    return model


@contextmanager
def precision(train: TrainConfig) -> Iterator[None]:
    """For the layers made inside. bfloat16 has float32's range, so the loss needs no scaling."""
    former = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_bfloat16" if train.mixed_precision else "float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(former)


def take_weights(model: VAE, source: VAE) -> None:
    examples = model.examples.numpy()
    model.set_weights(source.get_weights())
    model.examples.assign(examples)


def _own_network(part: str, path: str, *sizes: Any) -> keras.Layer:
    # As with `python -m`, modules in the working folder can be named.
    sys.path.append(folder := str(Path.cwd()))
    try:
        make = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"model.{part}={path}: {error}; write module:function") from None
    finally:
        sys.path.remove(folder)
    return make(*sizes)
