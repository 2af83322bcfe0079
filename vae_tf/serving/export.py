"""Writes a model as one SavedModel that needs TensorFlow alone."""

import math
from pathlib import Path

import tensorflow as tf

from vae_tf.model import VAE
from vae_tf.scoring import Scorer
from vae_tf.serving.manifest import Manifest
from vae_tf.serving.signatures import Signatures

# A batch's decoded features, for one latent sample, come to about this many values.
BATCH_VALUES = 2**19


def export(model: VAE, scorer: Scorer, folder: Path, condition_name: str | None = None) -> None:
    signatures = Signatures(model, scorer)
    traced = {
        name: tf.function(
            lambda inputs, run=function: run(inputs), autograph=False
        ).get_concrete_function(
            {key: tf.TensorSpec(shape, dtype, key) for key, (shape, dtype) in specs.items()}
        )
        for name, (function, specs) in signatures.all().items()
    }
    root = tf.Module()
    # The bare variables: the Keras model would bring its optimiser's state along.
    root.weights = [weight.value for weight in model.weights]
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(folder), traced | {"serving_default": traced["encode"]}, options)
    Manifest(
        data=model.schema,
        signature_names=signatures.raw.names,
        latent_size=model.spec.latent_size,
        condition_name=(condition_name or "condition") if model.classes else None,
        classes=model.classes,
        false_alarm_rate=scorer.false_alarm_rate,
        calibration_rows=len(scorer.calibration),
        batch_rows=max(4, BATCH_VALUES // max(256, math.prod(model.likelihood.feature_shape))),
        max_samples=signatures.max_samples,
    ).write(folder)
