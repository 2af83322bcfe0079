"""pythae's VAE, IWAE and VAMP on images in IDX files."""

import gzip
import math
import time
from pathlib import Path

import numpy as np
import torch
from pythae import models
from pythae.pipelines import TrainingPipeline
from pythae.trainers import BaseTrainerConfig

SHAPE = (1, 28, 28)


def _images(folder: str, part: str) -> np.ndarray:
    with gzip.open(Path(folder, f"{part}-images-idx3-ubyte.gz")) as file:
        return np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, *SHAPE) / np.float32(255)


def _default_vae() -> models.VAE:
    return models.VAE(models.VAEConfig(input_dim=SHAPE, latent_dim=20, reconstruction_loss="bce"))


def training_seconds(folder: str, epochs: int) -> float:
    """784-512-20 at batch 100, through pythae's own pipeline."""
    x = _images(folder, "train")
    config = BaseTrainerConfig(
        num_epochs=epochs, per_device_train_batch_size=100, learning_rate=1e-3
    )
    pipeline, started = TrainingPipeline(_default_vae(), config), time.perf_counter()
    pipeline(train_data=x)
    return time.perf_counter() - started


def likelihood_seconds(folder: str, rows: int, samples: int) -> float:
    x, started = (
        torch.bernoulli(torch.from_numpy(_images(folder, "t10k")[:rows])),
        time.perf_counter(),
    )
    with torch.no_grad():
        _default_vae().get_nll(x, n_samples=samples, batch_size=500)
    return time.perf_counter() - started


def nll_after(folder: str, kind: str, seconds: float, rows: int, samples: int) -> float:
    """On fair terms: 32 latents, a tight loop, fresh binarisation and a falling rate."""
    extra = {"VAE": {}, "IWAE": {"number_samples": 5}, "VAMP": {"number_components": 200}}[kind]
    settings = {"input_dim": SHAPE, "latent_dim": 32, "reconstruction_loss": "bce"} | extra
    torch.manual_seed(0)
    model = getattr(models, kind)(getattr(models, f"{kind}Config")(**settings))
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    x, started = torch.from_numpy(_images(folder, "train")), time.perf_counter()
    while (left := 1 - (time.perf_counter() - started) / seconds) > 0:
        optimizer.param_groups[0]["lr"] = 3e-3 * min(1, left / 0.7)
        batch = x[torch.randint(len(x), (128,))]
        optimizer.zero_grad()
        model({"data": (torch.rand_like(batch) < batch).float()}, epoch=math.inf).loss.backward()
        optimizer.step()
    test = torch.bernoulli(torch.from_numpy(_images(folder, "t10k")))
    with torch.no_grad():
        return -float(model.eval().get_nll(test[:: len(test) // rows], samples, min(samples, 250)))
