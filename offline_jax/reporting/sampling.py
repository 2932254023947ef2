"""A picture of what a sampler does to the data."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from offline_jax.reporting.figures import figure_at

MOST_LABELS = 20


def draw_cluster_shares(table: Sequence[Mapping[str, float]], title: str, path: Path) -> None:
    """Draws `Sampler.cluster_table`."""
    with figure_at(path, title, (8, 3.6)) as figure:
        axes = figure.add_subplot(xlabel="cluster, labelled with its mean reward", ylabel="share (%)")
        places = np.arange(len(table))
        for shift, key, label in ((-0.2, "data_share", "of the data"), (0.2, "drawn_share", "of the draws")):
            axes.bar(places + shift, [100 * row[key] for row in table], width=0.4, label=label)
        labelled = places[:: -(-len(table) // MOST_LABELS)]
        axes.set_xticks(labelled, [f"{table[place]['mean_reward']:.3g}" for place in labelled])
        axes.legend(frameon=False)
