"""How many dev examples are scored, and how often, so that scoring takes under 15% of a run."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch.distributed as dist

from . import distributed

SHARE = 0.12  # of a run; it is planned from estimates, so it leaves some of the 15% spare
LEAST_SECONDS = 15  # that any run may spend, so that a very short one does not depend on the clock
_PLANNED_SCORES = 5  # the examples are as many as allow this many scores in a run
_FIRST_EXAMPLES = 8


@dataclass
class DevBudget:
    """Every score is of the same examples, or they could not be compared. All ranks hold the same values."""

    examples: int = 0  # 0 until the first score has set it
    seconds_spent: float = 0
    seconds_a_score: float = 0
    is_timed: bool = True  # if not, it scores all examples whenever a score is due, whatever that takes

    def allows(self, seconds_run: float, progress: float) -> bool:
        """Whether there is time for a score before the run's last."""
        spent, cost = self.seconds_spent, self.seconds_a_score
        return not (self.examples and self.is_timed) or (
            spent + cost <= self._allowance(seconds_run, 1)  # the run may stop here, if dev is no better
            and spent + 2 * cost <= self._allowance(seconds_run, progress)
        )

    def first_score(
        self, score: Callable[[int], float], available: int, seconds_run: float, progress: float, extra: int
    ) -> float:
        """`score` takes a number of examples. `extra` scores are to come besides the run's usual ones."""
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
        """For a whole run, of which the share `progress` is over."""
        training = (seconds_run - self.seconds_spent) / min(1, progress)
        return max(LEAST_SECONDS, training * SHARE / (1 - SHARE))
