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
RATE = 2e-3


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


def nll_after(folder: str, kind: str, seconds: float, samples: int) -> float:
    """On fair terms: 32 latents, a tight loop, fresh binarisation and a falling rate.

    Its start-up is free: the time goes to steps alone, at the pace of the first ten seconds.
    """
    extra = {"VAE": {}, "IWAE": {"number_samples": 5}, "VAMP": {"number_components": 200}}[kind]
    settings = {"input_dim": SHAPE, "latent_dim": 32, "reconstruction_loss": "bce"} | extra
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # as TensorFlow does; without it, late steps are slower
    model = getattr(models, kind)(getattr(models, f"{kind}Config")(**settings))
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    x = torch.from_numpy(_images(folder, "train"))

    def step(rate: float) -> None:
        optimizer.param_groups[0]["lr"] = rate
        batch = x[torch.randint(len(x), (128,))]
        optimizer.zero_grad()
        model({"data": (torch.rand_like(batch) < batch).float()}, epoch=math.inf).loss.backward()
        optimizer.step()

    step(0)
    done, started = 0, time.perf_counter()
    while time.perf_counter() - started < 10:
        step(RATE)
        done += 1
    total = int(done * seconds / 10)
    for number in range(done, total):
        step(RATE * min(1, (1 - number / total) / 0.7))
    with torch.no_grad():
        return _nll(model, torch.bernoulli(torch.from_numpy(_images(folder, "t10k"))), samples)


def _nll(model: models.VAE, test: torch.Tensor, samples: int) -> float:
    """What `get_nll` estimates, in a fraction of its time."""
    loc, precision = torch.zeros(1, model.latent_dim), torch.ones(1, model.latent_dim)
    if isinstance(model, models.VAMP):
        pseudo = model.encoder(model.pseudo_inputs(model.idle_input))
        loc, precision = pseudo.embedding, torch.exp(-pseudo.log_covariance)
    # In float64, as a narrow component's expanded square would cancel.
    loc, precision = loc.double(), precision.double()
    constant = (precision.log() - loc**2 * precision).sum(1) / 2 - math.log(len(loc))
    posteriors, total = model.encoder(test), 0.0
    for x, mean, log_variance in zip(
        test, posteriors.embedding, posteriors.log_covariance, strict=True
    ):
        noise = torch.randn(samples, model.latent_dim)
        z = mean + torch.exp(log_variance / 2) * noise
        exponents = z.double() @ (loc * precision).T - z.double() ** 2 @ precision.T / 2
        # Before the decoder's closing sigmoid.
        logits = model.decoder.layers[1][0](model.decoder.layers[0](z))
        log_likelihood = logits @ x.ravel() - torch.nn.functional.softplus(logits).sum(1)
        log_posterior = -(noise**2 + log_variance).sum(1) / 2
        weights = log_likelihood + (exponents + constant).logsumexp(1) - log_posterior
        total += float(weights.logsumexp(0)) - math.log(samples)
    return -total / len(test)
