"""An image's score: how untypical a few statistics of it are, in either direction.

Likelihood alone finds simple images normal, whatever they show. As in density-of-states scoring
(Morningstar et al. 2021), too good a fit is as suspect as too bad a one.
"""

import numpy as np
import tensorflow as tf

from vae_tf.scoring.base import Strangeness

# Added to the statistics' correlation matrix, so that no direction is trusted without limit.
RIDGE = 0.01
# Local faults are looked for in squares of this share of the image's side.
PATCH_SHARE = 1 / 7


class Typicality(Strangeness):
    def measure(self, x: tf.Tensor, condition: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        model, shape = self.model, self.model.schema.shape
        estimate, posterior = self._estimate(x, condition), model.encode(x, condition)
        rebuilt = model.likelihood.mean(model.decode(posterior.center(), condition))
        image, error = (tf.reshape(part, [-1, *shape]) for part in (x, x - rebuilt))
        patch = [max(1, round(side * PATCH_SHARE)) for side in shape[:2]]
        local = tf.nn.avg_pool2d(
            tf.square(error), patch, [-(-side // 2) for side in patch], "VALID"
        )
        sizes = [
            tf.reduce_mean(tf.square(error), axis=(1, 2, 3)),
            tf.reduce_max(local, axis=(1, 2, 3)),
            tf.reduce_mean(posterior.scale, axis=1),
            _roughness(image),
            _roughness(error),
            tf.reduce_mean(x * (1 - x), axis=1),
            tf.math.reduce_variance(x, axis=1),
        ]
        statistics = [estimate.reconstruction, estimate.kl, *(tf.math.log(s + 1e-5) for s in sizes)]
        return tf.stack(statistics, axis=1), estimate.log_likelihood

    def fit(self, measures: np.ndarray) -> None:
        self.center = measures.mean(axis=0)
        spread = measures.std(axis=0) + 1e-3 * (1 + np.abs(self.center))
        standard, size = (measures - self.center) / spread, len(self.center)
        ridge = RIDGE + 1 / len(measures)
        correlation = standard.T @ standard / len(measures) + ridge * np.eye(size)
        self.whitening = np.float32(
            np.linalg.cholesky(np.linalg.inv(correlation)) / spread[:, None]
        )

    def score(self, measures: tf.Tensor) -> tf.Tensor:
        """The Mahalanobis distance from the normal images' statistics."""
        return tf.norm((measures - self.center) @ self.whitening, axis=1)


def _roughness(images: tf.Tensor) -> tf.Tensor:
    return tf.image.total_variation(images) / images.shape[1:].num_elements()
