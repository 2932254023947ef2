"""Messages and progress bars. They go to standard error, and work in notebooks too."""

import sys
import warnings
from collections.abc import Iterable
from typing import Any

with warnings.catch_warnings(action="ignore"):  # a notebook without widgets gets text bars, and needs no warning
    from tqdm.auto import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress_bar(description: str, total: int, unit: str, items: Iterable[Any] | None = None, **options: Any) -> Any:
    looks = {"unit": f" {unit}", "mininterval": 0.5, "smoothing": 0.05, "dynamic_ncols": True}
    return tqdm(items, desc=description, total=total, **looks, **options)
