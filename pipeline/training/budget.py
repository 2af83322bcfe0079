"""Turns `--time` into a number of steps."""

import math
import statistics
import time
from collections import deque

from ..config import TrainConfig
from .optimizers import LANDING_SHARE

# Kept back for the last validation and for saving: these seconds, and this share up to a limit.
RESERVE_SECONDS, RESERVE_SHARE, RESERVE_LIMIT = 0.5, 0.03, 20


class Budget:
    """Measures the pace on the learning rate's plateau, where the total changes nothing yet.

    The run is therefore the same, bit for bit, as one that was given the steps from the start.
    """

    def __init__(self, train: TrainConfig, started: float) -> None:
        seconds = train.time or float("inf")
        reserve = RESERVE_SECONDS + min(RESERVE_SHARE * seconds, RESERVE_LIMIT)
        self.deadline = started + seconds - reserve
        self.plateau_share = 1 - train.decay_share
        self.first: tuple[int, float] | None = None
        self.latest, self.pace = (0, started), 0.0
        # The step at which each recent call ended, and its pace.
        self.recent: deque[tuple[int, float]] = deque()

    def observe(self, step: int) -> None:
        """The first call only starts the measurement, which leaves compilation out of it."""
        now = time.monotonic()
        if self.first is None:
            self.first = (step, now)
        else:
            self.pace = (step - self.first[0]) / (now - self.first[1])
            self.recent.append((step, (step - self.latest[0]) / (now - self.latest[1])))
            while self.recent[0][0] < (1 - LANDING_SHARE) * step:
                self.recent.popleft()
        self.latest = (step, now)

    def estimate(self, step: int, pace: float | None = None) -> int:
        return step + int(max(0, self.deadline - time.monotonic()) * (pace or self.pace))

    def total(self, step: int) -> int:
        """Never so few that the rate should already have begun to fall."""
        return max(self.estimate(step), math.ceil(step / self.plateau_share) + 1)

    def steps_to_measure(self, step: int) -> int:
        """How many more steps may run before the total must be fixed."""
        if not self.pace:
            return 0 if time.monotonic() > self.deadline else 2
        return max(0, int(0.8 * self.plateau_share * self.estimate(step)) - step)

    def landing(self, step: int, total: int) -> int | None:
        """An earlier end for the rate's fall, if the machine has slowed; decided as late as can be.

        Cutting a run off at a high rate would cost far more than the steps that it lacks.
        """
        if len(self.recent) < 3:
            return None
        # The median, as one stall says nothing of the steps to come.
        pace = statistics.median(pace for _, pace in self.recent)
        earliest = math.ceil(step / (1 - LANDING_SHARE))
        end = max(earliest, self.estimate(step, pace))
        return end if end < total and end <= 1.03 * earliest else None

    def is_spent(self) -> bool:
        return time.monotonic() > self.deadline + RESERVE_SECONDS / 2
