"""Every main algorithm on medium and on imbalanced data: `python -m experiments.scoreboard [--full]`."""

import itertools
from collections.abc import Mapping

import numpy as np

import offline_jax
from configs import imbalanced
from configs.rc_cql_walker2d import SETTING
from experiments.imbalance import MEDIUM, dataset_id
from experiments.study import Config, Outcome, Study, merged, scores, spread
from offline_jax.collection.behaviours import TASKS
from offline_jax.config import changes
from offline_jax.reporting.tables import markdown

ALGORITHMS = ("bc", "bcq", "cql", "rc_cql", "td3_bc", "iql", "rebrac")
PAIRINGS = tuple(itertools.product(("bc", "td3_bc", "iql"), ("return", "quality")))
CPU_SIZE: Config = {
    "steps": 15_000,
    "num_seeds": 3,
    "batch_size": 64,
    "agent.hidden_sizes": (128, 128),
    "agent.vae_hidden_sizes": (128, 128),
    "agent.num_actions": 1,
    "agent.gradient_draws": 1,
}
FULL_SIZE: Config = {"steps": 1_000_000, "num_seeds": 3}
SHIPPED = "configs/imbalanced.py"
Results = Mapping[tuple[str, str, str], list[Outcome]]  # by task, data and method


def table(results: Results, data: str) -> str:
    rows = []
    for method in dict.fromkeys(method for _, own, method in results if own == data and method != SHIPPED):
        cells = {task: results[task, data, method] for task in TASKS}
        row = {data if data == MEDIUM else f"{float(data):.0%} random": method}
        row |= {task: scores(outcomes, digits=0) for task, outcomes in cells.items()}
        if all(cells.values()):
            outcomes = list(itertools.chain(*cells.values()))
            row["mean"] = f"{np.mean([outcome.score for outcome in outcomes]):.0f}"
            row["seconds"] = f"{np.nanmean([outcome.seconds for outcome in outcomes]):.0f}"
        rows.append(row)
    return markdown(rows)


def shipped_table(results: Results) -> str:
    """In percent of the expert data's mean return."""
    experts = {task: offline_jax.load_dataset(f"builtin/{task}/expert-100000-v0").mean_return for task in TASKS}
    rows = []
    for data in ("0.9", "0.99"):
        shares = {
            task: [100 * one.last_return / experts[task] for one in results[task, data, SHIPPED]] for task in TASKS
        }
        row = {SHIPPED: f"{float(data):.0%} random"} | {task: spread(own, digits=0) for task, own in shares.items()}
        if all(shares.values()):
            row["mean"] = f"{np.mean(list(shares.values())):.0f}"
            row["seconds"] = (
                f"{np.nanmean([one.seconds for task in TASKS for one in results[task, data, SHIPPED]]):.0f}"
            )
        rows.append(row)
    return markdown(rows)


def main() -> None:
    study = Study.from_arguments("scoreboard", Study.parser(__doc__).parse_args())
    size = FULL_SIZE if study.full else CPU_SIZE
    run: Config = {"eval_every": size["steps"], "agent.decay_steps": size["steps"], "log_every": 1_000}
    common: Config = SETTING | {"agent.value_rate": SETTING["agent.critic_rate"]} | size | run
    shipped = imbalanced.get_config()
    methods: dict[tuple[str, str], Config] = {
        (data, SHIPPED): changes(shipped) | {"algorithm": shipped.algorithm, "num_seeds": 3} for data in ("0.9", "0.99")
    }
    methods |= {(data, name): common | {"algorithm": name} for data in (MEDIUM, "0.9") for name in ALGORITHMS}
    methods |= {
        ("0.99", f"{name} with {by}"): common
        | {"algorithm": name, "sampler.name": by, "sampler.temperature": shipped.sampler.temperature}
        for name, by in PAIRINGS
    }
    results = study.run(
        {
            (task, data, name): merged(settings, {"dataset": dataset_id(task, data)})
            for (data, name), settings in methods.items()
            for task in TASKS
        }
    )
    study.write(
        "Scoreboard",
        study.method(size)
        + " Each algorithm takes those keys of `SETTING` in `configs/rc_cql_walker2d.py` that it has, and its rates "
        f"decay over the run. `return` has a temperature of {shipped.sampler.temperature}. "
        "Seconds are of one seed's whole run; on a CPU, of one core.",
        *(table(results, data) for data in (MEDIUM, "0.9", "0.99")),
        f"`{SHIPPED}` has its own sizes. Its figures are in percent of the return of the data's expert:",
        shipped_table(results),
    )


if __name__ == "__main__":
    main()
