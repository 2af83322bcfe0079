"""Variational autoencoders on Keras and TensorFlow Probability."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from vae_tf.errors import InputError
from vae_tf.spec import ModelSpec

# Keras can load a saved VAE only once its class is imported, so that is the default. Programs
# that must start fast, like the command line, opt out and get TensorFlow on first use.
if TYPE_CHECKING or not os.environ.get("VAE_TF_LAZY_IMPORT"):
    from vae_tf.model import VAE
    from vae_tf.serving.served import Served, load

__all__ = ["VAE", "InputError", "ModelSpec", "Served", "load"]

_MODULE_OF = {"VAE": "model", "Served": "serving.served", "load": "serving.served"}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'vae_tf' has no attribute {name!r}")
    return getattr(importlib.import_module(f"vae_tf.{_MODULE_OF[name]}"), name)
