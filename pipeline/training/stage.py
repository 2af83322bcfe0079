"""Runs the compiled loop, validates, checkpoints, and keeps the best weights."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from vae_tf import objectives
from vae_tf.errors import RunError
from vae_tf.model import FIGURES

from ..config import Config
from ..examples import Examples, split_examples
from ..interrupts import held_back
from ..progress import progress_bar
from ..run import MODEL, Run, load_model
from . import checkpoints, replicas
from .budget import Budget
from .building import Layout, take_weights
from .checkpoints import Progress
from .learner import Learner
from .optimizers import learning_rates

# Validation reads at most about this many values, so that it stays a small share of training.
VALIDATION_VALUES = 2**23


class TrainingDiverged(RunError):
    """The loss is no longer a number."""


def train(run: Run, folder: Path, log: Callable[[dict[str, float]], None]) -> dict[str, Any]:
    """`log` is given each entry of the history as it comes."""
    with replicas.losing_hosts_explained():
        training = Training(run, log)
        training.complete()
    model, progress, config = training.learner.plain_model(), training.progress, training.config
    kept_step = progress.best_step if config.keep == "best" else progress.step
    if config.keep == "best":
        checkpoints.restore(model, progress.best)
    # The schedule ends at zero, from which nobody could train on.
    model.optimizer.learning_rate.assign(config.learning_rate / 10)
    model.save(folder / MODEL)
    kept = next(entry for entry in progress.history if entry["step"] == kept_step)
    examples = progress.step * config.batch_size
    metrics = {
        "steps": progress.step,
        "kept_step": kept_step,
        "epochs": examples / run.dataset.size("train"),
        "parameters": sum(math.prod(weight.shape) for weight in model.trainable_weights),
        "examples_per_second": examples / training.elapsed(),
        "kept_validation_elbo": kept["validation_elbo"],
    }
    return {"metrics": metrics, "history": progress.history, "seconds": training.elapsed()}


class Training:
    def __init__(self, run: Run, log: Callable[[dict[str, float]], None]) -> None:
        self.started = self.saved_at = time.monotonic()
        self.run, self.log, config = run, log, run.config
        self.config, self.total = config.train, config.train.steps
        self.checkpoints = run.folder / "checkpoints"
        self._set_up(config)
        model = self.model
        self.started -= self.progress.seconds
        self.budget = Budget(self.config, self.started) if self.total is None else None
        rows = max(32, VALIDATION_VALUES // math.prod(model.schema.shape))
        self.validation = list(split_examples(run.dataset, "validation", model, rows))
        self.figures = tf.function(model.figures, autograph=False, reduce_retracing=True)

    def _set_up(self, config: Config) -> None:
        """Brings every host to where the run stands; `worker.follow_chief` is the other side."""
        run = self.run
        parent = load_model(run.initial_model_file) if config.train.init_from else None
        layout = Layout(parent.schema, parent.classes) if parent else Layout.of(config, run.dataset)
        replicas.tell(
            config=config.model_dump(mode="json"),
            fingerprint=run.dataset.fingerprint,
            schema=layout.schema.model_dump(mode="json"),
            classes=layout.classes,
        )
        with replicas.together():
            self.learner = Learner(config, run.dataset, layout)
            self.model = self.learner.model
            if parent:
                take_weights(self.model, parent)
            self.progress = checkpoints.load(self.checkpoints, self.model) or Progress()
            replicas.tell(step=self.progress.step)
            self.learner.go_to(self.progress.step)

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def complete(self) -> None:
        progress = self.progress
        if not progress.history:
            self._validate()
        with (
            held_back() as signals,
            progress_bar("train", self.total, "step", progress.step) as bar,
        ):
            while not signals and (count := self._next_count()):
                self._advance(count)
                if progress.step % self.config.validate_every == 0:
                    self._validate()
                if time.monotonic() - self.saved_at >= self.config.checkpoint_seconds:
                    self._checkpoint()
                if self.budget:
                    self.budget.observe(progress.step)
                    bar.total = self.total or self.budget.estimate(progress.step)
                best = f"{progress.best_loss:.2f}"
                bar.set_postfix(loss=f"{progress.smoothed[0]:.2f}", validation=best, refresh=False)
                bar.update(count)
            if signals:
                self._checkpoint()
        if progress.history[-1]["step"] != progress.step:
            self._validate()
        start, end = (progress.history[index]["validation_loss"] for index in (0, -1))
        if progress.best_step == 0 and end > start + max(10, abs(start)):
            self._fail(f"the loss rose from {start:.4g} to {end:.4g}")

    def _next_count(self) -> int:
        """The steps of the next call, which ends at a validation at the latest; 0 when done."""
        step, every = self.progress.step, self.config.validate_every
        count = min(self.learner.loop.max_steps, every - step % every)
        if self.budget and self.total is None:
            if measuring := self.budget.steps_to_measure(step) or (step == 0):
                return min(count, measuring)
            self.total = self.budget.total(step)
            self.run.amend_config({"train.steps": self.total})
        assert self.total is not None
        may_land = self.config.decay_share and not self.config.land_at
        if self.budget and may_land and (end := self.budget.landing(step, self.total)):
            self.run.amend_config({"train.land_at": end})
            self.config = self.config.model_copy(update={"land_at": end})
        ends = (self.total, self.config.land_at, self.config.stop_at)
        left = max(0, min(filter(None, ends)) - step)
        if left and self.budget:
            if self.budget.is_spent():
                self.run.amend_config({"train.stop_at": step})
                return 0
            count = min(count, max(1, int(self.budget.pace / 4)))
        return min(count, left)

    def _advance(self, count: int) -> None:
        progress = self.progress
        rates = learning_rates(self.config, progress.step + np.arange(count), self.total)
        with replicas.together():
            replicas.tell(rates=rates.tolist())
            figures = self.learner.advance(rates)
        if not np.isfinite(figures).all():
            self._fail(f"the loss stopped being finite at step {progress.step + len(figures)}")
        momentum, smoothed = self.config.loss_momentum, np.array(progress.smoothed or figures[0])
        for batch in figures.astype(float):
            smoothed = momentum * smoothed + (1 - momentum) * batch
        progress.step, progress.smoothed = progress.step + count, smoothed.tolist()

    def _validate(self) -> None:
        progress = self.progress
        entry = {"step": progress.step, "seconds": self.elapsed(), **self._validation_figures()}
        if not all(map(math.isfinite, entry.values())):
            self._fail(f"the validation loss stopped being finite at step {progress.step}")
        if progress.smoothed:
            last = progress.step - 1
            entry |= dict(zip(FIGURES, progress.smoothed, strict=True))
            entry["learning_rate"] = float(self.model.optimizer.learning_rate.numpy())
            entry["kl_schedule"] = float(objectives.schedule(self.model.spec, tf.constant(last)))
        if entry["validation_loss"] < progress.best_loss:
            progress.best_step, progress.best_loss = progress.step, entry["validation_loss"]
            progress.best = checkpoints.snapshot(self.model)
        progress.history.append(entry)
        self.log(entry)

    def _validation_figures(self) -> dict[str, float]:
        def sums(index: int, part: Examples) -> np.ndarray:
            means = self.figures(*part, np.array([self.model.seed, -1 - index], np.int32))
            return len(part.x) * np.array([means[name] for name in FIGURES], float)

        total = np.sum([sums(index, part) for index, part in enumerate(self.validation)], axis=0)
        means = total / sum(len(part.x) for part in self.validation)
        return {
            f"validation_{name}": float(mean) for name, mean in zip(FIGURES, means, strict=True)
        }

    def _checkpoint(self) -> None:
        self.progress.seconds = self.elapsed()
        checkpoints.save(self.checkpoints, self.model, self.progress)
        self.saved_at = time.monotonic()

    def _fail(self, what: str) -> None:
        rate = self.config.learning_rate
        message = (
            f"training diverged: {what}. The likely cause is too high a learning rate "
            f"({rate:g}); try --set train.learning_rate={min(rate / 10, 1e-3):g} or larger batches"
        )
        if self.progress.best:
            checkpoints.restore(model := self.learner.plain_model(), self.progress.best)
            self.checkpoints.mkdir(exist_ok=True)
            model.save(last_good := self.checkpoints / "last-good.keras")
            message += f". The last good weights (step {self.progress.best_step}): {last_good}"
        raise TrainingDiverged(message)
