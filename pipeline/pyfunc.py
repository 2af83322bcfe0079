"""An export as an MLflow model. MLflow stores this file and runs it in its scoring server."""

from typing import Any

import mlflow


class Model(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        import vae_tf

        self.served = vae_tf.load(context.artifacts["export"])

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        return self.served.embed(model_input)


mlflow.models.set_model(Model())
