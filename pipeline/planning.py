"""Fills in every setting that the user left open, from the data's size and the time allowed.

The rules look at sizes and kinds alone, and never at the clock.
"""

import math
from typing import Any

from vae_tf.errors import InputError
from vae_tf.likelihoods import default_likelihood
from vae_tf.networks import Pyramid
from vae_tf.schema import MIN_COUNT, Images, Table
from vae_tf.schema.cells import quoted
from vae_tf.spec import ModelSpec

from .config import Config, merge, validate
from .dataset import SPLITS, Dataset

# Multiply-adds a second that a laptop sustains; turns `--time` into a network size.
NOMINAL_SPEED = 60e9
# Above this many values an image gets convolutions.
DENSE_IMAGE_VALUES = 32 * 32 * 3
# Smaller images get them too, given the time to compile them and for this many epochs.
CONVOLUTION_SECONDS, CONVOLUTION_EPOCHS = 60, 8
# From so many epochs on they overfit, and images that are not tiny are moved by a pixel.
SHIFT_EPOCHS, SHIFT_SIDE = 80, 16
# Whoever sets one of these has a network in mind.
NETWORK_KEYS = {"width", "depth", "decoder_depth", "residual", "encoder", "decoder"}
VALIDATIONS = 40
# Rows enough to learn each bin of a number by itself.
LARGE_TABLE_ROWS = 10_000
# The bins that the columns of a wide table share, which keeps its steps quick.
TABLE_BINS = 1024


def plan(config: Config, dataset: Dataset) -> Config:
    chosen = config.model_dump(exclude_unset=True)
    schema, rows = dataset.schema, dataset.size("train")
    if config.model.conditional:
        _check_labels(dataset)
    if isinstance(schema, Table):
        if config.train.shift:
            raise InputError("train.shift moves images, and this is a table")
        defaults, examples = _for_table(schema, rows)
    elif timed := _for_time_to_spare(config, schema, rows):
        defaults, examples = timed, 0
    elif _wants_convolutions(config, schema):
        defaults, examples = _for_photos(schema, rows)
    else:
        defaults, examples = _for_small_images(schema, rows, config.train.time)
    defaults["model"]["prior"] = "standard" if _needs_fixed_prior(config) else "mixture"
    planned = validate(merge(defaults, chosen))

    train = planned.train
    batch_size = min(train.batch_size, rows)
    if train.epochs:
        examples = train.epochs * rows
    elif train.time:
        examples = _examples_within(train.time, planned.model, schema)
    steps = train.steps or math.ceil(examples / batch_size)
    schedule_share = {"cyclical": 0.25, "capacity": 0.6}.get(planned.model.kl_schedule)
    warmup_share = 0.3 if isinstance(schema, Table) else 0.05
    following = {
        "model": {"kl_steps": math.ceil(steps * (schedule_share or warmup_share))},
        "train": {
            "warmup_steps": min(50, steps // 10),
            "validate_every": max(min(steps, 10), steps // VALIDATIONS),
        },
    }
    fixed: dict[str, Any] = {
        "train": {"batch_size": batch_size, "steps": train.steps or (None if train.time else steps)}
    }
    if planned.model.likelihood == "auto":
        fixed["model"] = {"likelihood": default_likelihood(schema)}
    return validate(merge(merge(merge(defaults, following), chosen), fixed))


def _check_labels(dataset: Dataset) -> None:
    """A condition's classes are stored in the export, so none may be rare."""
    if not dataset.label_values:
        raise InputError("model.conditional needs labels: class folders, or --label COLUMN")
    counts = {split: dataset.label_counts(split) for split in SPLITS}
    training, labels = counts["train"], {label for each in counts.values() for label in each}
    if "" in labels:
        raise InputError(f"model.conditional needs a {dataset.label_name!r} for every example")
    if rare := sorted(label for label in labels if training[label] < MIN_COUNT):
        raise InputError(
            f"model.conditional needs {MIN_COUNT} training examples of each label, and "
            f"{quoted(rare)} of {dataset.label_name!r} have fewer; merge or remove them"
        )


def _wants_convolutions(config: Config, schema: Images) -> bool:
    if "network" in config.model.model_fields_set:
        return config.model.network == "conv"
    return _is_large(schema)


def _is_large(schema: Images) -> bool:
    return math.prod(schema.shape) > DENSE_IMAGE_VALUES


def _needs_fixed_prior(config: Config) -> bool:
    """Closed forms and the disentangling objectives are defined against a standard prior.

    Under a mixture, a conditional model would keep the class in z and ignore its condition.
    """
    model = config.model
    is_reweighted = model.beta != 1 or model.free_bits > 0 or model.kl_schedule == "capacity"
    is_standard = model.kl == "analytic" or model.objective in ("tcvae", "mmd")
    return is_standard or is_reweighted or model.conditional


def _clamp(value: float, low: float, high: float) -> int:
    return int(min(max(value, low), high))


def _for_small_images(schema: Images, rows: int, time: float | None) -> tuple[dict, float]:
    width = 256 if rows > 10_000 else 192
    if time:
        width = 32 * _clamp(width / 32 * (time / 100) ** 0.25, 4, width / 16)
    model = {"width": width, "depth": 3, "latent_size": 32, "components": _components(rows)}
    train = {"batch_size": 256 if rows > 10_000 else 128, "learning_rate": 4e-3}
    return {"model": model, "train": train}, _clamp(80 * rows, min(400 * rows, 1e5), 3e6)


def _for_time_to_spare(config: Config, schema: Images, rows: int) -> dict | None:
    """Convolutions for small images. They draw level with a dense network in five epochs."""
    given, time = config.model, config.train.time or 0
    chosen = given.model_dump(exclude_unset=True)
    has_network = chosen.keys() & NETWORK_KEYS or chosen.get("network") == "dense"
    # The VampPrior would put all its inputs through the convolutions at every step.
    if has_network or given.prior == "vamp" or _is_large(schema) or time < CONVOLUTION_SECONDS:
        return None
    # A size up for each sixfold time, while the data can fill the larger network.
    largest = _clamp(min(math.log(time / 70, 6), math.log(rows / 1000, 6)), 0, 2)
    for size in reversed(range(largest + 1)):
        model: dict[str, Any] = {
            "network": "conv",
            "finest_grid": 8,
            "width": 32 + 16 * size,
            "depth": 1 + size,
            "decoder_depth": 2 + size,
            "components": _clamp(rows / 50, 2, 512),
        }
        if not _needs_fixed_prior(config) and given.latent_size > 1:
            model["posterior"] = "flow"
        spec = ModelSpec().model_copy(update=model | chosen)
        if (epochs := _examples_within(time, spec, schema) / rows) >= CONVOLUTION_EPOCHS:
            shifts = epochs >= SHIFT_EPOCHS and min(schema.shape[:2]) >= SHIFT_SIDE
            train = {"batch_size": 128 if size else 64, "learning_rate": 4e-3, "shift": int(shifts)}
            return {"model": model, "train": train}
    return None


def _for_photos(schema: Images, rows: int) -> tuple[dict, float]:
    cells = math.prod(Pyramid.of(schema.shape, ModelSpec().finest_grid).grid)
    is_large = _is_large(schema)
    model = {
        "network": "conv",
        "width": 32,
        "depth": 1,
        "latent_size": 8 * cells if is_large else 32,
        "components": _components(rows // 4),
    }
    train = {"batch_size": 16 if is_large else 64, "learning_rate": 3e-3}
    return {"model": model, "train": train}, _clamp(40 * rows, min(400 * rows, 2e4), 3e5)


def _for_table(schema: Table, rows: int) -> tuple[dict, float]:
    """A small table gets a small model, which can neither overfit nor memorise it."""
    columns, is_large = len(schema.modelled), rows > LARGE_TABLE_ROWS
    model = {
        "width": 16 * _clamp(round((2.5 * math.sqrt(rows) + columns / 2) / 16), 2, 12),
        "depth": 2,
        "activation": "silu" if is_large else "relu",
        "latent_size": _clamp(columns + 2, 4, 24),
        "components": _clamp(rows / 30, 4, 200),
        "bins": _clamp(TABLE_BINS / columns, 8, 32),
        "free_bins": is_large,
    }
    train: dict[str, float] = {"batch_size": 64}
    if is_large:
        train = {"batch_size": 256, "learning_rate": 5e-3, "weight_decay": 0.15}
    return {"model": model, "train": train}, _clamp(120 * rows, min(300 * rows, 7e4), 2.5e6)


def _components(rows: int) -> int:
    return _clamp(rows / 50, 2, 256)


def _examples_within(seconds: float, model: ModelSpec, schema: Images | Table) -> float:
    """From a rough count of one example's multiply-adds, of which training takes three times."""

    def one_side(depth: int) -> float:
        if model.network == "conv":
            pyramid = Pyramid.of(schema.shape, model.finest_grid)
            cells = math.prod(pyramid.grid) * 4**pyramid.halvings
            padded = cells * pyramid.patch**2 * schema.shape[-1]
            return padded * (model.width + 100) + 15 * cells * depth * model.width**2
        features = math.prod(schema.shape) * (model.bins // 2 if isinstance(schema, Table) else 1)
        return features * model.width + max(0, depth - 1) * model.width**2

    cost = one_side(model.depth) + model.samples * one_side(model.decoder_layers) + 5e4
    return seconds * NOMINAL_SPEED / (3 * cost)
