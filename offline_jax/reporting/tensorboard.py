"""TensorBoard's event files, written through the training callback."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


@contextlib.contextmanager
def tensorboard_callback(folder: Path) -> Iterator[Callable[[Any], None]]:
    """Each member is a TensorBoard run of its own."""
    from tensorboardX import SummaryWriter  # slow to import

    with contextlib.ExitStack() as stack:
        writers: dict[int, Any] = {}

        def write(log: Any) -> None:
            for index, member in enumerate(log.members):
                if member not in writers:
                    # `purge_step` hides what an interrupted attempt logged after its last checkpoint.
                    options = {"purge_step": log.step, "filename_suffix": f".{time.time_ns()}", "flush_secs": 10}
                    writers[member] = stack.enter_context(SummaryWriter(str(folder / f"member_{member}"), **options))
                for name, values in log.metrics.items():
                    if math.isfinite(values[index]):
                        writers[member].add_scalar(name, values[index], log.step)

        yield write
