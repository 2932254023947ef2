"""`inspect`: how a source was read, what it holds, and how to train on it."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from offline_jax.data.dataset import Dataset
from offline_jax.data.layout import name_actions
from offline_jax.data.samplers import Sampler, SamplerSettings
from offline_jax.data.scaling import Scaling
from offline_jax.reporting.figures import figure_at, literal
from offline_jax.reporting.tables import markdown, mean_and_spread, number

MOST_ROWS, MOST_DRAWN = 40, 8  # of actions, in the table and in the picture
ON_BOUND = 1 - 1e-6  # of the scaled action


def inspect(dataset: Dataset, options: Mapping[str, Any], picture: Path) -> str:
    """Draws the picture and returns the text. `options` are the `data.*` keys that `dataset` was loaded with."""
    clusters, scaling = Sampler(dataset, SamplerSettings()).cluster_table(), Scaling.fit(dataset)
    _draw(dataset, scaling, clusters, picture)
    command = ["offline-jax", "train", "--config=cql", f"--config.dataset={dataset.source}"]
    command += [f"--config.data.{key}={value}" for key, value in options.items()]
    sections = {
        repr(dataset): "\n".join(dataset.notes),
        "Episodes": _episodes(dataset),
        "Actions": markdown(_actions(dataset, scaling)[:MOST_ROWS]),
        "Imbalance": _imbalance(clusters),
        f"The picture is {picture}. To train:": shlex.join(command),
    }
    return "\n\n".join(f"{title}\n{body}".strip() for title, body in sections.items())


def _episodes(dataset: Dataset) -> str:
    terminated, lengths = int(dataset.terminations[dataset.episode_ends - 1].sum()), dataset.episode_lengths
    spans = {"length": lengths, "return": dataset.episode_returns, "reward": dataset.rewards}
    rows = [
        {"of each": name, "mean": mean_and_spread(values)}
        | {
            label: number(own)
            for label, own in zip(("lowest", "median", "highest"), np.percentile(values, [0, 50, 100]), strict=True)
        }
        for name, values in spans.items()
    ]
    lines = [f"{terminated:,} terminated, and {len(lengths) - terminated:,} ended at a time limit or the log's end."]
    if not dataset.has_whole_episodes():
        lines.append("The rows do not follow one another, so lengths and returns mean little.")
    elif not terminated and np.ptp(lengths) > 0:
        lines.append("Their lengths differ. If the shorter ones really ended, set time_limit or terminated.")
    return "\n".join([*lines, markdown(rows)])


def _names(dataset: Dataset) -> list[str]:
    return name_actions(dataset.action_names, dataset.action_size)


def _actions(dataset: Dataset, scaling: Scaling) -> list[dict[str, str]]:
    if dataset.action_labels is not None:
        shares = np.bincount(dataset.coded_actions) / len(dataset)
        return [
            {"label": str(label), "share": f"{share:.1%}"}
            for label, share in zip(dataset.action_labels, shares, strict=True)
        ]
    on_bounds = np.mean(np.abs(scaling.scale_actions(dataset.actions)) >= ON_BOUND, axis=0)
    rows = [
        {
            "name": name,
            "logged": f"{number(column.min())} to {number(column.max())}",
            "bounds": f"{number(low)} to {number(high)}",
            "on a bound": f"{on_bound:.1%}",
            "beyond one": f"{np.mean((column < low) | (column > high)):.1%}",
        }
        for name, column, low, high, on_bound in zip(
            _names(dataset), dataset.actions.T, scaling.action_low, scaling.action_high, on_bounds, strict=True
        )
    ]
    return [{"name": "all", "logged": "", "bounds": "", "on a bound": f"{on_bounds.mean():.1%}"}] * (
        len(rows) > 1
    ) + rows


def _imbalance(clusters: list[dict[str, float]]) -> str:
    shares, best = [row["data_share"] for row in clusters], clusters[-1]
    return (
        f"Of {len(clusters)} clusters, the largest holds {max(shares):.1%} of the rows and the smallest "
        f"{min(shares):.1%}. The one with the best mean reward, {number(best['mean_reward'])}, holds "
        f"{best['data_share']:.1%}.\nIf good behaviour is rare, add --config.sampler.name=quality."
    )


def _draw(dataset: Dataset, scaling: Scaling, clusters: list[dict[str, float]], path: Path) -> None:
    with figure_at(path, dataset.source, (11, 6.4)) as figure:
        (returns, lengths), (actions, shares) = figure.subplots(2, 2)
        for axes, values, name in (
            (returns, dataset.episode_returns, "return"),
            (lengths, dataset.episode_lengths, "length"),
        ):
            axes.hist(values.astype(np.float64), bins=30)
            axes.locator_params(axis="x", nbins=5)  # returns can be long numbers
            axes.set(xlabel=f"episode {name}", ylabel="episodes")
        if dataset.action_labels is None:
            scaled = 50 + 50 * scaling.scale_actions(dataset.actions[:: len(dataset) // 100_000 + 1])
            for name, column in zip(_names(dataset)[:MOST_DRAWN], scaled.T, strict=False):
                actions.hist(column, bins=40, range=(0, 100), histtype="step", label=literal(name))
            actions.set(xlabel="action, as % of its range", ylabel="rows")
            actions.legend(frameon=False, fontsize="small")
        else:
            actions.bar([literal(str(label)) for label in dataset.action_labels], np.bincount(dataset.coded_actions))
            actions.set(xlabel="action", ylabel="rows")
        shares.scatter([row["mean_reward"] for row in clusters], [100 * row["data_share"] for row in clusters])
        shares.set(xlabel="a cluster's mean reward", ylabel="its share of the rows (%)", ylim=(0, None))
