"""A run's picture: its return beside the data's, its Q values and its losses."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from offline_jax.reporting.figures import figure_at

TITLES = {
    "return": "Return",
    "q": "Q at the data's actions",
    "td_error": "Squared TD error",
    "gap": "Penalty's gap",
    "entropy": "Policy entropy",
    "temperature": "Temperature",
    "delta": "Tighter bound's delta",
    "reconstruction": "VAE reconstruction error",
    "kl": "VAE KL divergence",
}
PANELS_PER_ROW = 3


def draw_curves(metrics: Mapping[str, np.ndarray], dataset_return: float, title: str, path: Path) -> None:
    """Draws each metric, given as [logged steps, members]: the mean, over faint lines for the members."""
    from matplotlib.ticker import EngFormatter  # slow to import

    names = [name for name in TITLES if name in metrics and not np.isnan(metrics[name]).all()]
    rows = math.ceil(len(names) / PANELS_PER_ROW)
    with figure_at(path, title, (11, 0.4 + 2.7 * rows)) as figure:
        for index, name in enumerate(names):
            axes = figure.add_subplot(rows, PANELS_PER_ROW, index + 1, title=TITLES[name], xlabel="updates")
            logged = ~np.isnan(metrics[name][:, 0])
            steps, values = metrics["step"][logged, 0], metrics[name][logged]
            axes.plot(steps, values, color="C0", alpha=0.3, linewidth=0.8)
            axes.plot(steps, values.mean(axis=1), color="C0", marker="o" if len(steps) <= 30 else "", label="policy")
            if name == "return":
                axes.axhline(dataset_return, color="C1", linestyle="--", label="data")
                axes.legend(frameon=False)
            axes.set_xlim(left=0)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
