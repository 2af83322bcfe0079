"""Lets a table's own rows help to fill its gaps, where rows repeat or nearly do.

A row is taken to be new, and drawn from the model, or else a copy of another row in which some
cells were drawn again (the hit-miss model of Copas and Hilton 1990). The other rows thus join the
importance samples. How common copies are is fitted, so a table without them is left to the model.
"""

import math

import numpy as np
import tensorflow as tf
from scipy.special import softmax

from vae_tf import imputation
from vae_tf.imputation import Belief
from vae_tf.likelihoods import Mixed
from vae_tf.seeds import substream

# The share of cells drawn again, in exact copies and in loose ones.
REDRAWN = (0.002, 0.7)
# Every row is compared with every other, so larger tables go without.
MOST_ROWS, MOST_VALUES = 10_000, 2**24
ROWS_AT_ONCE, FITTING_ROUNDS = 512, 30


def can_donate(likelihood: object, rows: int) -> bool:
    if not isinstance(likelihood, Mixed):
        return False
    bins = sum(math.prod(group.shape) for group in likelihood.groups())
    return 1 < rows <= min(MOST_ROWS, MOST_VALUES // bins)


class Donors:
    def __init__(self, likelihood: Mixed, x: tf.Tensor, belief: Belief) -> None:
        """`belief` is the model's own about the rows `x`."""
        self.likelihood = likelihood
        seen = likelihood.one_hot(x)
        gaps = [1 - tf.reduce_sum(part, axis=-1, keepdims=True) for part in seen]
        guessed = _flat(belief.averages)
        known = _flat([a + gap * b for a, gap, b in zip(seen, gaps, belief.averages, strict=True)])
        self.seen = tf.Variable(_flat(seen))
        self.chances = [tf.Variable(known + share * (guessed - known)) for share in REDRAWN]
        self.log_chances = [tf.Variable(tf.math.log(part + 1e-12)) for part in self.chances]
        self.variables = [self.seen, *self.chances, *self.log_chances]

        parts = [x[start : start + ROWS_AT_ONCE] for start in range(0, len(x), ROWS_AT_ONCE)]
        copied = np.hstack([[total for total, _ in self._as_copies(part)] for part in parts])
        log_likelihoods = np.vstack([belief.log_likelihood, copied]).astype(float)
        shares = np.ones(len(log_likelihoods))
        for _ in range(FITTING_ROUNDS):  # expectation-maximisation
            shares = softmax(log_likelihoods.T + np.log(shares + 1e-12), axis=1).mean(axis=0)
        self.log_shares = np.log(shares + 1e-12).tolist()

    def revise(self, x: tf.Tensor, belief: Belief, seed: tf.Tensor) -> Belief:
        seed, groups = tf.stack([1, seed]), self.likelihood.groups()
        belief = belief._replace(log_likelihood=belief.log_likelihood + self.log_shares[0])
        levels = imputation.row_noise(x, [x.shape[-1]], substream(seed, 0))
        for kind, (log_likelihood, weights) in enumerate(self._as_copies(x)):
            parts = tf.split(weights @ self.chances[kind], [math.prod(g.shape) for g in groups], 1)
            chances = [tf.reshape(p, [-1, *g.shape]) for p, g in zip(parts, groups, strict=True)]
            completion = self.likelihood.quantile(chances, levels)
            copy = Belief(log_likelihood + self.log_shares[kind + 1], chances, completion)
            pick = imputation.row_noise(x, [], substream(seed, kind + 1))
            belief = imputation.pooled(belief, copy, pick)
        return belief

    def _as_copies(self, x: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor]]:
        """For each kind of copy, log p(observed cells) and the weight of each donor."""
        seen = _flat(self.likelihood.one_hot(x))
        shared = tf.matmul(seen, self.seen, transpose_b=True)
        cells = tf.reduce_sum(seen, axis=1, keepdims=True) + tf.reduce_sum(self.seen, axis=1)
        # A row that has the same cells and gaps, such as itself, has nothing to give.
        is_same = 2 * shared > cells - 0.5
        offset = tf.reduce_sum(self.likelihood.log_within_bin(x), 1) - math.log(self.seen.shape[0])
        copies = []
        for log_chances in self.log_chances:
            log_weights = tf.where(is_same, -1e9, tf.matmul(seen, log_chances, transpose_b=True))
            copies.append(
                (tf.reduce_logsumexp(log_weights, 1) + offset, tf.nn.softmax(log_weights))
            )
        return copies


def _flat(by_group: list[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(part, [-1, math.prod(part.shape[1:])]) for part in by_group], 1)
