"""A host other than the chief. It computes gradients, and writes nothing but ingested data."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from vae_tf.errors import InputError
from vae_tf.schema import parse_schema

from ..config import Config, validate
from ..dataset import Dataset
from ..ingest import ingest
from . import replicas
from .building import Layout
from .learner import Learner

logger = logging.getLogger(__name__)


def follow_chief(store: Path, data: Any) -> None:
    logger.info("Joined the cluster as a worker; the chief reports on the run.")
    with replicas.losing_hosts_explained():
        order = replicas.hear()
        while order:
            config = validate(order["config"])
            dataset = _same_data(config, order["fingerprint"], store, data)
            learner = Learner(
                config, dataset, Layout(parse_schema(order["schema"]), order["classes"])
            )
            learner.go_to(replicas.hear()["step"])
            while "rates" in (order := replicas.hear()):
                learner.advance(np.array(order["rates"], np.float32))


def _same_data(config: Config, fingerprint: str, store: Path, data: Any) -> Dataset:
    if (shared := store / "data" / fingerprint).is_dir():
        return Dataset(shared)
    dataset = ingest(config.data, store / "data", config.seed, data)
    if dataset.fingerprint != fingerprint:
        raise InputError(f"{config.data.source} differs here from the chief's; copy it again")
    return dataset
