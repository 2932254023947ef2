"""Default settings on data that other people made: `python -m experiments.suite FOLDER [--only=REGEX]`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from configs import imbalanced
from experiments.outside_data import D4RL, DMSD, IN_PIECES, SHUFFLED, WITH_GAPS, Data, OutsideData, datasets
from experiments.study import Config, Outcome, Study, scores, spread
from offline_jax.config import preset_settings, read_config
from offline_jax.reporting.tables import markdown

SEEDS = 3
LONGER = 5  # times as many updates
DMSD_EPISODES = 50
FAMILIES = ("imperfect", "medium", "90% random", "99% random", D4RL, DMSD)
BALANCED_FAMILIES = ("imperfect", "medium", D4RL, DMSD)
SHARES = ("90% random", "70% random", "50% random", "10% random")
PLAIN = ("rc_cql", "cql", "bcq", "td3_bc", "iql", "rebrac", "bc")

SAMPLED: dict[str, Config] = {
    f"{algorithm} with {sampler}": {"algorithm": algorithm, "sampler.name": sampler}
    for algorithm, sampler in (("cql", "quality"), ("bcq", "quality"), ("bc", "quality"), ("bc", "return"))
}
ABLATIONS: dict[str, Config] = {
    "without pseudo-labels": {"sampler.num_clusters": 1},
    "with the paper's clusters": {"sampler.lift": "all"},
    "without resampling and reweighting": {"sampler.name": "uniform", "agent.reweight": False},
    "without reweighting": {"agent.reweight": False},
    "without the rare-cluster penalty": {"agent.rare_penalty": False},
    "without the tighter bound": {"agent.tighter_bound": "off"},
    "with a constant bonus": {"agent.tighter_bound": "constant"},
}
METHODS: dict[str, Config] = {
    **{name: {"algorithm": name} for name in PLAIN},
    **SAMPLED,
    **{f"rc_cql {name}": {"algorithm": "rc_cql"} | changes for name, changes in ABLATIONS.items()},
    "configs/imbalanced.py": read_config(imbalanced.get_config()).given,
    "rc_cql, longer": {"algorithm": "rc_cql", "steps": LONGER * preset_settings("rc_cql")["steps"]},
}


class Table(NamedTuple):
    title: str
    families: Mapping[str, Sequence[str]]  # by method


TABLES = (
    Table(
        "The suite",
        {"rc_cql": FAMILIES}
        | dict.fromkeys(PLAIN[1:], BALANCED_FAMILIES)
        | dict.fromkeys(["cql with quality", "bcq with quality"], ("90% random",))
        | {"configs/imbalanced.py": FAMILIES},
    ),
    Table("The share of random rows", dict.fromkeys(["rc_cql", "cql"], SHARES)),
    Table("Rows out of order", {"rc_cql": ("90% random", SHUFFLED, IN_PIECES, WITH_GAPS)}),
    Table("Two samplers", dict.fromkeys(["bc with quality", "bc with return"], ("99% random",))),
    Table("Experts that saturate", {"cql": ("saturated",)}),
    Table("Five times as many updates", dict.fromkeys(["rc_cql", "rc_cql, longer"], ("imperfect", "90% random"))),
    Table("The parts of rc_cql", dict.fromkeys(["rc_cql", *(f"rc_cql {name}" for name in ABLATIONS)], ("90% random",))),
)
Results = Mapping[tuple[str, Data], list[Outcome]]  # by the method and the data


def config(method: str, data: Data, outside: OutsideData) -> Config:
    """Evaluating only at the end saves time, and changes no update."""
    steps = METHODS[method].get("steps") or preset_settings(METHODS[method]["algorithm"])["steps"]
    run = {"dataset": str(outside.path(data)), "env": data.env, "num_seeds": SEEDS}
    run |= {"eval_every": steps, "log_every": steps // 10}
    return METHODS[method] | run | ({"eval_episodes": DMSD_EPISODES} if data.family == DMSD else {})


def family_score(results: Results, method: str, family: str) -> str:
    """Returns the mean over the family's datasets, with its spread over the seeds, once all of them have run."""
    cells = [results[method, data] for data in datasets(family)]
    if not all(cells):
        return "not run"
    return spread(np.mean([[outcome.score for outcome in cell] for cell in cells], axis=0))


def summary_table(table: Table, results: Results) -> str:
    columns = dict.fromkeys(family for families in table.families.values() for family in families)
    rows = []
    for method, families in table.families.items():
        cells = {family: family_score(results, method, family) if family in families else "" for family in columns}
        seconds = [own.seconds for family in families for data in datasets(family) for own in results[method, data]]
        seconds = [own for own in seconds if np.isfinite(own)]
        rows.append({"method": method, **cells, "seconds": f"{np.median(seconds):.0f}" if seconds else ""})
    return markdown(rows)


def dataset_table(family: str, results: Results) -> str:
    methods = dict.fromkeys(method for (method, data), own in results.items() if own and data.family == family)
    rows = [
        {family: method} | {data.name: scores(results[method, data], digits=0) for data in datasets(family)}
        for method in methods
    ]
    return markdown(rows) if rows else ""


def main(argv: Sequence[str] | None = None) -> None:
    parser = Study.parser(__doc__, has_sizes=False)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="the outside data")
    parser.add_argument("--only", default="", metavar="REGEX", help="train where this matches 'METHOD on FAMILY TASK'")
    args = parser.parse_args(argv)
    study = Study.from_arguments("suite", args)
    outside = OutsideData(args.folder.expanduser(), study.workdir / "data")
    if not (study.report_only or (outside.folder / "bin/make-dataset").exists()):
        parser.error(f"{outside.folder} is not the folder of outside data: it has no bin/make-dataset.")

    configs = {
        (method, data): config(method, data, outside)
        for table in TABLES
        for method, families in table.families.items()
        for family in families
        for data in datasets(family)
    }
    for (method, data), own in configs.items():
        is_wanted = re.search(args.only, f"{method} on {data.family} {data.name}")
        if is_wanted and not (study.report_only or study.has(own)):
            outside.prepare(data)
            study.finish(own)
    results = study.outcomes(configs)
    study.write(
        "Default settings on outside data",
        f"Written by `python -m experiments.suite FOLDER`. Each figure is the last policy's normalised score: the "
        f"mean ± the standard deviation over {SEEDS} seeds. [Results](../results.md) has the method.",
        *(f"## {table.title}\n\n{summary_table(table, results)}" for table in TABLES),
        "## Each dataset",
        *filter(None, (dataset_table(family, results) for family in dict.fromkeys(data.family for _, data in results))),
    )


if __name__ == "__main__":
    main()
