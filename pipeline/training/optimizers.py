"""The optimiser and its learning-rate schedule."""

import keras
import numpy as np

from ..config import TrainConfig

# The share of `train.land_at`'s steps over which the rate falls more steeply.
LANDING_SHARE = 0.1


def optimizer_for(train: TrainConfig) -> keras.Optimizer:
    options = {"learning_rate": train.learning_rate, "global_clipnorm": train.clip_norm or None}
    match train.optimizer:
        case "adam":
            return keras.optimizers.Adam(**options)
        case "adagrad":
            # As Duchi et al. (2011) define it; Keras starts the sum of squares at 0.1.
            return keras.optimizers.Adagrad(initial_accumulator_value=0, **options)
        case "sgd":
            # Keras sums gradients; scaling the rate makes that the running mean, as for the loss.
            return keras.optimizers.SGD(momentum=train.loss_momentum, **options)
    optimizer = keras.optimizers.AdamW(beta_2=0.99, weight_decay=train.weight_decay, **options)
    optimizer.exclude_from_weight_decay(var_names=["bias", "logits", "loc", "scale", "pseudo"])
    return optimizer


def learning_rates(train: TrainConfig, steps: np.ndarray, total: int | None) -> np.ndarray:
    """A linear rise, a plateau, then a linear fall to zero at `total`, once that is known."""
    factor = np.minimum(1, (steps + 1) / max(1, train.warmup_steps))
    if total and train.decay_share:
        left = total - steps
        if train.land_at and train.land_at < total:
            start = (1 - LANDING_SHARE) * train.land_at
            shortened = (train.land_at - steps) / (train.land_at - start)
            left = np.minimum(left, shortened * min(total - start, train.decay_share * total))
        factor *= np.minimum(1, left / (train.decay_share * total))
    if train.optimizer == "sgd":
        factor *= 1 - train.loss_momentum
    return (train.learning_rate * factor).astype(np.float32)
