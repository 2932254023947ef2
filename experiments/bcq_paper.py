"""The findings of the BCQ paper (arXiv 1812.02900): `python -m experiments.bcq_paper FINDING [--full]`.

batches: returns and value estimates on the four batches. phi: a sweep of the largest perturbation.
ensemble: the uncertainty baseline. random: a uniformly random behaviour on Pendulum.
"""

import itertools
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from experiments.study import SCALED_PAPER, Config, Outcome, Study, merged, spread
from offline_jax.collection.behaviours import TASKS
from offline_jax.reporting.figures import figure_at
from offline_jax.reporting.tables import markdown, number

BATCHES = ("final", "concurrent", "imitation", "imperfect")
ALGORITHMS = ("bcq", "ddpg", "dqn", "bc", "vae_bc")
PHIS = (0.0, 0.05, 0.25, 1.0)
CPU_SIZE: Config = {
    "steps": 15_000,
    "num_seeds": 3,
    "batch_size": 100,
    "agent.hidden_sizes": (64, 64),
    "agent.vae_hidden_sizes": (64, 64),
}
PAPER_SIZE: Config = {"steps": 1_000_000, "num_seeds": 5, "batch_size": 100}
CPU_ROWS, PAPER_ROWS, PAPER_IMPERFECT_ROWS = 100_000, 1_000_000, 100_000
Results = Mapping[tuple[str, str], list[Outcome]]  # by the data and the method


def size_of(study: Study) -> Config:
    return PAPER_SIZE if study.full else CPU_SIZE


def batch(study: Study, task: str, name: str) -> Config:
    if name == "concurrent":  # an update for each of the behaviour's steps
        return {"dataset": f"builtin/{task}/ddpg-concurrent-{size_of(study)['steps']}-v0", "sampler.name": "concurrent"}
    part = f"@{PAPER_IMPERFECT_ROWS}" * (name == "imperfect" and study.full)
    return {"dataset": f"builtin/{task}/ddpg-{name}-{PAPER_ROWS if study.full else CPU_ROWS}-v0{part}"}


def config(study: Study, algorithm: str, *changes: Config) -> Config:
    size = size_of(study)
    run = {"eval_every": size["steps"] // (100 if study.full else 3), "value_episodes": 2, "log_every": 1_000}
    return merged({"algorithm": algorithm}, SCALED_PAPER, size, run, *changes)


def batches(study: Study) -> Results:
    cells = [cell for cell in itertools.product(TASKS, BATCHES) if study.full or {"hopper", "imperfect"} & set(cell)]
    return study.run(
        {(" ".join(cell), name): config(study, name, batch(study, *cell)) for cell in cells for name in ALGORITHMS}
    )


def phi(study: Study) -> Results:
    swept = config(study, "bcq", batch(study, "hopper", "imitation"), {"sweep": (("agent.max_perturbation", PHIS),)})
    outcomes, seeds = study.run({"": swept})[""], swept["num_seeds"]
    outcomes = outcomes if len(outcomes) == seeds * len(PHIS) else []
    return {("hopper imitation", f"Phi {value:g}"): outcomes[n * seeds :][:seeds] for n, value in enumerate(PHIS)}


def ensemble(study: Study) -> Results:
    data = batch(study, "hopper", "imitation")
    configs = {f"{count} critics": config(study, "ensemble", data, {"agent.num_critics": count}) for count in (4, 10)}
    configs["bcq"] = config(study, "bcq", data)
    return study.run({("hopper imitation", name): own for name, own in configs.items()})


def random(study: Study) -> Results:
    data = {"dataset": "builtin/pendulum/random-5000-v0"}
    return study.run({("pendulum random", name): config(study, name, data) for name in ("bcq", "ddpg", "bc")})


def row(data: str, method: str, outcomes: list[Outcome]) -> dict[str, str]:
    def last_value(curves: list[np.ndarray]) -> str:
        values = [curve[-1] for curve in curves if curve.size]
        return f"{number(np.median(values))} ({number(min(values))} to {number(max(values))})" if values else ""

    return {
        "data": data,
        "its return": number(outcomes[0].dataset_return) if outcomes else "",
        "method": method,
        "return": spread((outcome.last_return for outcome in outcomes), digits=0),
        "diverged": str(sum(outcome.diverged for outcome in outcomes) or ""),
        "value estimate": last_value([outcome.value_estimates for outcome in outcomes]),
        "Monte Carlo value": last_value([outcome.monte_carlo_values for outcome in outcomes]),
    }


def draw(results: Results, every: int, path: Path) -> None:
    columns, methods = (list(dict.fromkeys(labels)) for labels in zip(*results, strict=True))
    title = "Median over seeds. Dashed: the data's return. Dotted: the Monte Carlo value"
    with figure_at(path, title, (max(8, 2.3 * len(columns)), 5.6)) as figure:
        grid = figure.subplots(2, len(columns), sharex=True, squeeze=False)
        for (data, method), outcomes in results.items():
            returns, values = grid[:, columns.index(data)]
            line = {"color": f"C{methods.index(method)}", "label": method}
            for axes, name, style in (
                (returns, "returns", "-"),
                (values, "value_estimates", "-"),
                (values, "monte_carlo_values", ":"),
            ):
                if curves := [getattr(outcome, name) for outcome in outcomes if not outcome.diverged]:
                    middle = np.median(curves, axis=0)
                    axes.plot(every / 1000 * np.arange(1, len(middle) + 1), middle, style, **line)
            for outcome in outcomes[:1]:
                returns.axhline(outcome.dataset_return, color="grey", linestyle="--", linewidth=1)
            returns.set_title(data, fontsize="medium")
            values.set_xlabel("thousand updates")
        for axes in grid[1]:
            if axes.dataLim.height > 2_000:  # some values diverge
                axes.set_yscale("symlog", linthresh=100)
                axes.autoscale_view()
        grid[0, 0].set_ylabel("return")
        grid[1, 0].set_ylabel("value")
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)


FINDINGS = {finding.__name__: finding for finding in (batches, phi, ensemble, random)}


def main() -> None:
    parser = Study.parser(__doc__)
    parser.add_argument("finding", choices=FINDINGS)
    args = parser.parse_args()
    study = Study.from_arguments(f"bcq_paper {args.finding}", args)
    results = FINDINGS[args.finding](study)
    study.write(
        f"The BCQ paper: {args.finding}",
        study.method(size_of(study), "Return") + " Values are the median over seeds, and their range.",
        markdown([row(*label, outcomes) for label, outcomes in results.items()]),
        f"![Returns and values]({study.picture.name})",
    )
    draw(results, config(study, "bcq")["eval_every"], study.picture)


if __name__ == "__main__":
    main()
