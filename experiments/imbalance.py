"""CQL beside reduced-conservativeness CQL on imbalanced data: `python -m experiments.imbalance [--full]`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from configs.rc_cql_walker2d import SETTING, SIZE
from experiments.study import Config, Outcome, Study, merged, scores
from offline_jax.reporting.figures import figure_at
from offline_jax.reporting.tables import markdown

TASKS, ABLATION_TASK = ("walker2d", "halfcheetah"), "walker2d"
HARDEST, EXPERT_MAJORITY, MEDIUM = "0.9", "0.1", "medium"

CPU_SIZE: Config = SIZE | {"num_seeds": 3}
PAPER_SIZE: Config = {"steps": 1_000_000, "num_seeds": 4}

MAIN: dict[str, Config] = {"cql": {"algorithm": "cql"}, "rc_cql": {"algorithm": "rc_cql"}}
VARIANTS: dict[str, Config] = {
    "cql with quality": {"algorithm": "cql", "sampler.name": "quality"},
    "cql with return": {"algorithm": "cql", "sampler.name": "return"},
    "rc_cql lifting all rare clusters": {"sampler.lift": "all"},
    "rc_cql without pseudo-labels": {"sampler.num_clusters": 1},
    "rc_cql without resampling and reweighting": {"sampler.name": "uniform", "agent.reweight": False},
    "rc_cql without the rare-cluster penalty": {"agent.rare_penalty": False},
    "rc_cql without the tighter bound": {"agent.tighter_bound": "off"},
    "rc_cql with a constant bonus": {"agent.tighter_bound": "constant"},
}
Results = Mapping[tuple[str, str, str], list[Outcome]]  # by task, data and method


def dataset_id(task: str, data: str) -> str:
    """`data` is the random share, or "medium". A mixture has 1M rows, or fewer where one part runs out."""
    if data == MEDIUM:
        return f"builtin/{task}/medium-v0"
    share = float(data)
    random, expert = (
        f"builtin/{task}/random-900000-v0",
        f"builtin/{task}/expert-{100_000 if share >= 0.9 else 500_000}-v0",
    )
    if 0.5 <= share <= 0.9:
        return f"{random}@{share * 1e6:.0f}+{expert}@{(1 - share) * 1e6:.0f}"
    return f"{random}@{share:g}+{expert}@{1 - share:.2f}"


def config(task: str, data: str, method: str, size: Config) -> Config:
    """CQL takes those keys of the setting that it has."""
    steps = size["steps"]
    run = {"dataset": dataset_id(task, data), "eval_every": steps // 2, "log_every": 1_000, "agent.decay_steps": steps}
    if method == "rc_cql" and data != HARDEST:
        run["seed"] = 3  # seeds 0 to 2 of these served to choose the threshold of `sampler.lift`
    return merged({"algorithm": "rc_cql"}, SETTING, size, run, (MAIN | VARIANTS)[method])


def draw(results: Results, shares: Sequence[str], path: Path) -> None:
    with figure_at(path, "Score against the share of random data (a dot is a seed)", (9, 3.6)) as figure:
        for axes, task in zip(figure.subplots(1, len(TASKS), sharey=True), TASKS, strict=True):
            for index, method in enumerate(MAIN):
                points = {float(at): [one.score for one in own] for at in shares if (own := results[task, at, method])}
                means = [np.mean(values) for values in points.values()]
                axes.plot(list(points), means, color=f"C{index}", marker="_", markersize=14, label=method)
                for share, values in points.items():
                    axes.scatter([share] * len(values), values, color=f"C{index}", alpha=0.5, s=14)
            axes.set(title=task, xlabel="random share", ylabel="normalised score", xlim=(0, 1))
        axes.legend(frameon=False)


def main() -> None:
    study = Study.from_arguments("imbalance", Study.parser(__doc__).parse_args())
    size = PAPER_SIZE if study.full else CPU_SIZE
    shares = [HARDEST, *(["0.8", "0.7", "0.6"] if study.full else ["0.7"]), "0.5", EXPERT_MAJORITY]
    cells = [(task, data, method) for data in (*shares, MEDIUM) for task in TASKS for method in MAIN]
    cells += [(ABLATION_TASK, HARDEST, method) for method in VARIANTS]
    results = study.run({cell: config(*cell, size) for cell in cells})

    by_share = [
        {"random share": data}
        | {f"{task}, {name}": scores(results[task, data, name]) for task in TASKS for name in MAIN}
        for data in (*shares, MEDIUM)
    ]
    by_method = [
        {f"{ABLATION_TASK}, random share {HARDEST}": name, "score": scores(results[ABLATION_TASK, HARDEST, name])}
        for name in MAIN | VARIANTS
    ]
    study.write(
        "CQL and reduced-conservativeness CQL on imbalanced data",
        study.method(size),
        markdown(by_share),
        f"![Score against random share]({study.picture.name})",
        markdown(by_method),
    )
    draw(results, shares, study.picture)


if __name__ == "__main__":
    main()
