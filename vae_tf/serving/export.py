"""Writes a model as one SavedModel that needs TensorFlow alone."""

import math
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from vae_tf.model import VAE
from vae_tf.scoring import Scorer
from vae_tf.serving.manifest import Manifest
from vae_tf.serving.signatures import Signatures, Specs

# A batch's decoded features, for one latent sample, come to about this many values.
BATCH_VALUES = 2**18
COMPILED = ("score", "explain", "impute", "impute_draw")


def export(
    model: VAE,
    scorer: Scorer,
    folder: Path,
    condition_name: str | None = None,
    class_counts: Sequence[int] = (),
) -> None:
    """A conditional model's samples have its classes in the ratio of `class_counts`, or evenly."""
    counts = class_counts or [1] * len(model.classes)
    signatures = Signatures(model, scorer)
    save(signatures, folder, signatures.all())
    Manifest(
        data=model.schema,
        signature_names=signatures.raw.names,
        latent_size=model.spec.latent_size,
        condition_name=(condition_name or "condition") if model.classes else None,
        classes=model.classes,
        class_shares=tuple(count / sum(counts) for count in counts),
        false_alarm_rate=scorer.false_alarm_rate,
        calibration_rows=len(scorer.calibration),
        batch_rows=batch_rows(model),
        max_samples=signatures.max_samples,
    ).write(folder)


def batch_rows(model: VAE) -> int:
    return max(4, BATCH_VALUES // max(256, math.prod(model.likelihood.feature_shape)))


def save(signatures: Signatures, folder: Path, names: Collection[str]) -> None:
    """The graph, with the signatures in `names`."""
    model, traced, root = signatures.model, _traced(signatures, names), tf.Module()
    # The bare variables: the Keras model would bring its optimiser's state along.
    root.weights = [weight.value for weight in model.weights]
    root.donors = signatures.donors.variables if signatures.donors else []
    # Not signatures, so that a consumer without XLA never meets them.
    # They wrap the plain graphs, whose convolutions XLA would only slow down.
    gains = model.prefers_xla and model.spec.network == "dense"
    root.compiled = _traced(signatures.compiled(), COMPILED if gains else ())
    default = {"serving_default": traced["encode"]} if "encode" in traced else {}
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(folder), traced | default, options)


def _traced(signatures: Signatures, names: Collection[str]) -> dict[str, Any]:
    def trace(run: Callable, specs: Specs) -> Any:
        tensors = {key: tf.TensorSpec(shape, dtype, key) for key, (shape, dtype) in specs.items()}
        return tf.function(lambda inputs: run(inputs), autograph=False).get_concrete_function(
            tensors
        )

    return {
        name: trace(*signature) for name, signature in signatures.all().items() if name in names
    }
