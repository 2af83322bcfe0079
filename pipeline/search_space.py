"""The settings that a sweep varies, and Optuna's choice of the next ones to try."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from vae_tf.errors import InputError

from .config import Config, flatten, parse_overrides

# With another value of any of these, a trial's figures measure something else.
FIXED = ("data.", "evaluate.", "seed", "model.likelihood", "model.bins", "model.conditional")
# Trials drawn at random before the search begins to learn from them.
RANDOM_TRIALS = 5


class SearchSpace:
    """From `KEY=A,B,C`, `KEY=LOW:HIGH` and `KEY=LOW:HIGH:log`. Without `trials`, a full grid."""

    def __init__(self, assignments: Sequence[str], trials: int | None, base: Config) -> None:
        self.seed, self.is_grid = base.seed, trials is None
        self.distributions = {
            key: _distribution(key, str(values), base)
            for key, values in parse_overrides(assignments, "--vary").items()
        }
        ranges = [key for key, each in self.distributions.items() if not hasattr(each, "choices")]
        if self.is_grid and ranges:
            raise InputError(f"--vary {ranges[0]} is a range; add --trials N, or list the values")
        if trials is not None and trials < 1:
            raise InputError(f"--trials must be at least 1, not {trials}")
        self.trials = trials or math.prod(map(len, self._grid().values()))

    def propose(self, past: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Depends on the past trials alone, so a resumed sweep goes on as an unbroken one would."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler: optuna.samplers.BaseSampler
        if self.is_grid:
            sampler = optuna.samplers.GridSampler(self._grid(), self.seed)
        else:
            seed = (self.seed * 10_007 + len(past)) % 2**32
            sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        study = optuna.create_study(sampler=sampler, direction="minimize")
        for trial in past:
            # A failure counts as the worst result, which steers the search away from it.
            value = math.inf if trial["value"] is None else trial["value"]
            study.add_trial(
                optuna.trial.create_trial(
                    params=trial["settings"], distributions=self.distributions, value=value
                )
            )
        return study.ask(self.distributions).params

    def _grid(self) -> dict[str, Any]:
        return {key: each.choices for key, each in self.distributions.items()}


def _distribution(key: str, values: str, base: Config) -> Any:
    if key in FIXED or key.startswith(FIXED[:2]):
        raise InputError(
            f"--vary {key}: trials that differ in this cannot be compared; train them one by one"
        )

    def typed(text: str) -> Any:
        return flatten(base.changed({key: text.strip()}).given()).get(key)

    if "," in values or ":" not in values:
        return CategoricalDistribution(list(dict.fromkeys(map(typed, values.split(",")))))
    low, high, *scale = values.split(":")
    ends, log = (typed(low), typed(high)), scale == ["log"]
    is_range = all(type(end) in (int, float) for end in ends) and ends[0] < ends[1]
    if not is_range or (scale and not log) or (log and ends[0] <= 0):
        raise InputError(
            f"--vary {key}={values}: write a range as LOW:HIGH, or as LOW:HIGH:log above zero"
        )
    return (IntDistribution if isinstance(ends[0], int) else FloatDistribution)(*ends, log=log)
