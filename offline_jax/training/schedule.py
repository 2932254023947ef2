"""Where the rows of a run's log end."""

from offline_jax.config import RunSettings


def next_row_end(step: int, run: RunSettings, warm_start_steps: int = 0) -> int:
    """The first after `step`. Rows count from the last evaluation, so that few lengths are ever compiled."""
    evaluation = step - step % run.eval_every
    ends = step + run.log_every - (step - evaluation) % run.log_every, evaluation + run.eval_every, run.steps
    return min(end for end in (*ends, warm_start_steps) if end > step)


def is_evaluated(step: int, run: RunSettings) -> bool:
    return step % run.eval_every == 0 or step == run.steps
