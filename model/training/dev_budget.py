"""How many dev examples are scored, and how often, so that scoring takes under 15% of a run."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch.distributed as dist

from . import distributed

SHARE = 0.12  # the share of a run that is planned for scoring; under 15%, because plans rest on estimates
LEAST_SECONDS = 15  # any run may score for this long, so that a very short one does not depend on the clock
_PLANNED_SCORES = 5  # use as many examples as leave time for this many scores
_FIRST_EXAMPLES = 8


@dataclass
class DevBudget:
    """The time spent on dev scores. Every process holds the same values.

    The first score fixes the number of examples, since scores of different examples could not be compared.
    """

    examples: int = 0  # 0 until the first score has set it
    seconds_spent: float = 0
    seconds_a_score: float = 0
    is_timed: bool = True  # if not, it scores all examples whenever a score is due, whatever that takes

    def allows(self, seconds_run: float, progress: float) -> bool:
        """Whether there is time for a score before the run's last."""
        if not self.examples or not self.is_timed:
            return True
        spent, cost = self.seconds_spent, self.seconds_a_score
        fits_if_run_stops_now = spent + cost <= self._allowance(seconds_run, 1)
        leaves_time_for_last = spent + 2 * cost <= self._allowance(seconds_run, progress)
        return fits_if_run_stops_now and leaves_time_for_last

    def first_score(
        self, score: Callable[[int], float], available: int, seconds_run: float, progress: float, extra: int
    ) -> float:
        """Score a few examples, and then more while there is time, to settle how many a score will have.

        `score` takes a number of examples. `extra` is how many scores will be needed beyond the usual ones.
        """
        planned = min(_PLANNED_SCORES, math.ceil(1 / progress)) + extra
        seconds = self._allowance(seconds_run, progress) / planned
        self.examples = min(available, _FIRST_EXAMPLES) if self.is_timed else available
        while True:
            result = self.score(score)
            seconds_an_example = self.seconds_a_score / self.examples
            affordable = min(available, int((seconds - self.seconds_spent) / seconds_an_example))
            if self.examples == available or affordable < min(available, 2 * self.examples):
                return result
            self.examples = affordable

    def score(self, score: Callable[[int], float]) -> float:
        started = time.monotonic()
        result = score(self.examples)
        (self.seconds_a_score,) = distributed.all_reduce(time.monotonic() - started, op=dist.ReduceOp.MAX)
        self.seconds_spent += self.seconds_a_score
        return result

    def _allowance(self, seconds_run: float, progress: float) -> float:
        """The seconds that the whole run may spend on scoring, if the share `progress` of it is over."""
        training = (seconds_run - self.seconds_spent) / min(1, progress)
        return max(LEAST_SECONDS, training * SHARE / (1 - SHARE))
