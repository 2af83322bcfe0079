"""784-512-20 in JAX, with a whole epoch in one `scan` and Adam written out."""

import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np

SIZES = ((784, 512), (512, 40), (20, 512), (512, 784))


def _loss(weights: list, x: jax.Array, key: jax.Array) -> jax.Array:
    def dense(layer: int, inputs: jax.Array) -> jax.Array:
        return inputs @ weights[layer][0] + weights[layer][1]

    mean, log_variance = jnp.split(dense(1, jax.nn.relu(dense(0, x))), 2, axis=1)
    z = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)
    logits = dense(3, jax.nn.relu(dense(2, z)))
    kl = jnp.sum(mean**2 + jnp.exp(log_variance) - log_variance - 1) / 2
    return (jnp.sum(jax.nn.softplus(logits) - x * logits) + kl) / len(x)


@jax.jit
def _epoch(state: tuple, pixels: jax.Array, batches: jax.Array) -> tuple:
    def step(state: tuple, rows: jax.Array) -> tuple:
        weights, mean, square, count = state
        key = jax.random.fold_in(jax.random.key(0), count)
        gradient = jax.grad(_loss)(weights, pixels[rows], key)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g**2, square, gradient)
        rate = 1e-3 * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        weights = jax.tree.map(
            lambda w, m, s: w - rate * m / (jnp.sqrt(s) + 1e-7), weights, mean, square
        )
        return (weights, mean, square, count + 1), None

    return jax.lax.scan(step, state, batches)[0]


def examples_per_second(file: str, batch: int, epochs: int) -> float:
    """The median over epochs after the first, which compiles."""
    random, pixels = np.random.default_rng(0), jnp.asarray(np.load(file))
    weights = [(random.normal(0, size[0] ** -0.5, size), np.zeros(size[1])) for size in SIZES]
    weights = jax.tree.map(jnp.float32, weights)
    zeros = jax.tree.map(jnp.zeros_like, weights)
    state, ends = (weights, zeros, zeros, jnp.int32(1)), []
    for _ in range(epochs + 1):
        batches = random.permutation(len(pixels)).reshape(-1, batch)
        state = jax.block_until_ready(_epoch(state, pixels, batches))
        ends.append(time.perf_counter())
    return len(pixels) / statistics.median(np.diff(ends))
