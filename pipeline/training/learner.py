"""The part of training that every host runs: a model, its data, and the steps."""

import numpy as np

from vae_tf import VAE
from vae_tf.errors import InputError

from ..config import Config
from ..dataset import Dataset
from . import checkpoints, replicas
from .building import Layout, build, precision
from .feed import Feed
from .loop import Loop, ReplicatedLoop
from .optimizers import learning_rates
from .shifts import LOWEST_RATE_SHARE, shifted


class Learner:
    def __init__(self, config: Config, dataset: Dataset, layout: Layout) -> None:
        self.config, self.dataset, self.layout = config, dataset, layout
        self.batch_size, self.is_replicated = config.train.batch_size, replicas.count() > 1
        if self.batch_size % replicas.count():
            raise InputError(
                f"{replicas.count()} replicas cannot share this run's batches of {self.batch_size} "
                "evenly; resume it on as many devices as it began on"
            )
        with replicas.strategy().scope(), precision(config.train):
            self.model = build(config, dataset, layout)
        self.loop = (ReplicatedLoop if self.is_replicated else Loop)(self.model, self.batch_size)
        self.feed = Feed(dataset, self.model, config.seed, config.train.window_megabytes)

    def go_to(self, step: int) -> None:
        """Every host takes the chief's weights, and the place in the data that `step` means."""
        if self.is_replicated:
            values = checkpoints.snapshot(self.model)
            checkpoints.restore(self.model, [replicas.from_chief(np.asarray(v)) for v in values])
        self.step = step
        self.feed.seek(step * self.batch_size)

    def advance(self, rates: np.ndarray) -> np.ndarray:
        examples, train = self.feed.take(len(rates) * self.batch_size), self.config.train
        if train.shift:
            peak = learning_rates(train, np.array([train.warmup_steps]), None)
            batches = examples.x.reshape(len(rates), self.batch_size, *self.model.schema.shape)
            for index in np.flatnonzero(rates >= LOWEST_RATE_SHARE * peak).tolist():
                random = np.random.default_rng([self.config.seed, 2, self.step + index])
                batches[index] = shifted(batches[index], train.shift, random)
        self.step += len(rates)
        return self.loop(examples, rates)

    def plain_model(self) -> VAE:
        """The model in float32 on one device, which the chief can save without the others."""
        if not self.is_replicated and not self.config.train.mixed_precision:
            return self.model
        plain = build(self.config, self.dataset, self.layout)
        checkpoints.restore(plain, checkpoints.snapshot(self.model))
        return plain
