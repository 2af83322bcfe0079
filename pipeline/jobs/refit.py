"""A model for filling the training table itself, in which every row counts.

The run's own model stays as it is, so its held-out figures and its anomaly flag still hold.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf

from vae_tf import VAE, imputation
from vae_tf.donors import Donors, can_donate
from vae_tf.serving import export
from vae_tf.serving.manifest import Manifest
from vae_tf.serving.signatures import Signatures

from ..dataset import SPLITS
from ..examples import Examples, split_examples
from ..progress import progress_bar
from ..run import Run, load_model
from ..training.loop import Loop
from ..training.optimizers import learning_rates, optimizer_for

# Of the run's steps. Fewer would leave the rows that were held out with little say.
STEP_SHARE = 0.7


def refit(run: Run, folder: Path) -> None:
    """Writes an export that has the imputing signatures alone."""
    model, dataset = load_model(run.model_file), run.dataset
    splits = [s for s in SPLITS if s != "test" or not dataset.description["test_given"]]
    parts = [part for split in splits for part in split_examples(dataset, split, model)]
    rows = Examples(*map(np.concatenate, zip(*parts, strict=True)))
    _train_on(model, rows, run)
    donors = _donors(model, rows) if can_donate(model.likelihood, len(rows.x)) else None
    signatures = Signatures(model, None, donors)
    export.save(signatures, folder, ("impute", "impute_draw"))
    Manifest.read(run.export).write(folder)


def _train_on(model: VAE, rows: Examples, run: Run) -> None:
    config, random = run.config.train, np.random.default_rng(run.config.seed)
    steps = int(STEP_SHARE * run.metrics["kept_step"])
    model.spec = model.spec.model_copy(update={"kl_schedule": "constant"})
    model.compile(optimizer_for(config))
    loop, before = Loop(model, config.batch_size), model.get_weights()
    with progress_bar("refit on all rows", steps, "step") as bar:
        for start in range(0, steps, loop.max_steps):
            rates = learning_rates(
                config, np.arange(start, min(start + loop.max_steps, steps)), steps
            )
            picks = random.integers(len(rows.x), size=len(rates) * config.batch_size)
            if not np.isfinite(loop(Examples(rows.x[picks], rows.condition[picks]), rates)).all():
                model.set_weights(before)
                return
            bar.update(len(rates))


def _donors(model: VAE, rows: Examples) -> Donors:
    infer = tf.function(
        lambda x, condition: imputation.infer(model, x, condition, 0),
        jit_compile=True,
        autograph=False,
    )
    size, total = max(1, export.batch_rows(model) // 8), len(rows.x)
    # Batches of one size, so that it compiles once.
    picks = np.resize(np.arange(total), (-(-total // size), size))
    beliefs = [infer(rows.x[batch], rows.condition[batch]) for batch in picks]
    belief = tf.nest.map_structure(lambda *parts: tf.concat(parts, axis=0)[:total], *beliefs)
    return Donors(model.likelihood, tf.constant(rows.x), belief)
