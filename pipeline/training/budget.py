"""Turns `--time` into a number of steps."""

import math
import time

from ..config import TrainConfig

# Kept back for the last validation, for saving, and for a machine whose speed drifts.
RESERVE_SHARE, RESERVE_SECONDS = 0.03, 0.5


class Budget:
    """Measures the pace on the learning rate's plateau, where the total changes nothing yet.

    The run is therefore the same, bit for bit, as one that was given the steps from the start.
    """

    def __init__(self, train: TrainConfig, started: float) -> None:
        seconds = train.time or float("inf")
        self.deadline = started + seconds * (1 - RESERVE_SHARE) - RESERVE_SECONDS
        self.plateau_share = 1 - train.decay_share
        self.first: tuple[int, float] | None = None
        self.pace = 0.0

    def observe(self, step: int) -> None:
        """The first call only starts the measurement, which leaves compilation out of it."""
        now = time.monotonic()
        if self.first is None:
            self.first = (step, now)
        else:
            self.pace = (step - self.first[0]) / (now - self.first[1])

    def steps_left(self) -> float:
        return max(0, self.deadline - time.monotonic()) * self.pace

    def estimate(self, step: int) -> int:
        return step + int(self.steps_left())

    def total(self, step: int) -> int:
        """Never so few that the rate should already have begun to fall."""
        return max(self.estimate(step), math.ceil(step / self.plateau_share) + 1)

    def steps_to_measure(self, step: int) -> int:
        """How many more steps may run before the total must be fixed."""
        if not self.pace:
            return 0 if time.monotonic() > self.deadline else 2
        return max(0, int(0.8 * self.plateau_share * self.estimate(step)) - step)

    def is_spent(self) -> bool:
        return time.monotonic() > self.deadline + RESERVE_SECONDS / 2
