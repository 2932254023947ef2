"""Cuts a run into stretches between evaluations, and those into compiled blocks."""

import itertools
from typing import NamedTuple


class Stretch(NamedTuple):
    blocks: list[int]  # their lengths
    evaluate: bool  # at its end
    warm_start: bool


def stretches(steps: int, eval_every: int, log_every: int, warm_start_steps: int = 0) -> list[Stretch]:
    """A stretch's blocks differ in length by at most one, because each length is compiled anew."""
    evaluations = {*range(eval_every, steps, eval_every), steps}
    result = []
    for start, end in itertools.pairwise(sorted({0, min(warm_start_steps, steps), *evaluations})):
        count = -((start - end) // log_every)
        length, longer = divmod(end - start, count)
        blocks = [length + 1] * longer + [length] * (count - longer)
        result.append(Stretch(blocks, end in evaluations, start < warm_start_steps))
    return result
