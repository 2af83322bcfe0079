"""The configured model, started from the data and compiled."""

import math
import os
import pkgutil
import sys
from typing import Any

import keras

from vae_tf import VAE, ModelSpec
from vae_tf.errors import InputError
from vae_tf.likelihoods import likelihood_for
from vae_tf.model import ADAPT_VALUES

from ..config import Config
from ..dataset import Dataset
from ..examples import examples_of
from .optimizers import optimizer_for


def build(config: Config, dataset: Dataset) -> VAE:
    keras.utils.set_random_seed(config.seed)
    schema, chosen = dataset.schema, config.model
    settings = chosen.model_dump(include=set(ModelSpec.model_fields))
    classes = dataset.label_values if chosen.conditional else ()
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
    model.compile(optimizer_for(config.train))
    return model


def _own_network(part: str, path: str, *sizes: Any) -> keras.Layer:
    # As with `python -m`, modules in the working folder can be named.
    sys.path.append(os.curdir)
    try:
        make = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"model.{part}={path}: {error}; write module:function") from None
    finally:
        sys.path.remove(os.curdir)
    return make(*sizes)
