"""An export as an MLflow model. Each logged model carries this file, so it imports only vae_tf."""

import os
import sys
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec

if "vae_tf" not in sys.modules:
    # Serving needs neither Keras nor TFP, and a logged model does not ask for them.
    os.environ.setdefault("VAE_TF_LAZY_IMPORT", "1")

import vae_tf
from vae_tf.serving.requests import Options, Responder

TYPES = {str: "string", bool: "boolean", int: "long", float: "double"}


def signature() -> ModelSignature:
    """Only the parameters: each endpoint has its own inputs, and checks them itself."""
    defaults = Options().model_dump()
    specs = [ParamSpec(name, TYPES[type(value)], value) for name, value in defaults.items()]
    return ModelSignature(params=ParamSchema(specs))


class Predictor:
    """What MLflow's scoring server and `mlflow.pyfunc` call."""

    def __init__(self, export: str | os.PathLike, limit_rows: bool = False) -> None:
        self.responder = Responder(vae_tf.load(export), limit_rows)
        self.metadata = Model(signature=signature())

    def predict(self, data: Any, params: dict[str, Any] | None = None) -> Any:
        try:
            return self.responder.answer(data, params)
        except vae_tf.InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _load_pyfunc(export: str) -> Predictor:
    return Predictor(export)
