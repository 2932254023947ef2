"""Messages and progress bars. They go to standard error, and work in notebooks too."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress_bar(description: str, total: int, unit: str, items: Iterable[Any] | None = None) -> Any:
    return tqdm(
        items, desc=description, total=total, unit=f" {unit}", mininterval=0.5, smoothing=0.05, dynamic_ncols=True
    )
