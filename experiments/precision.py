"""CQL's quick arithmetic beside the exact one: `python -m experiments.precision [--full]`."""

import numpy as np

from experiments.study import SCALED_PAPER, Config, Outcome, Study, merged, scores
from offline_jax.reporting.tables import markdown

DATASETS = ("builtin/hopper/medium-v0", "builtin/halfcheetah/medium-v0")
# The default is bfloat16 only where the hardware has it, so it is named here.
SETTINGS: dict[str, Config] = {
    "default": {"precision": "bfloat16"},
    "exact": {"precision": "float32", "agent.gradient": "exact"},
}
CPU_SIZE: Config = {"steps": 10_000, "num_seeds": 5, "batch_size": 64, "agent.hidden_sizes": (64, 64)}
FULL_SIZE: Config = {"steps": 100_000, "num_seeds": 5}


def row(dataset: str, default: list[Outcome], exact: list[Outcome]) -> dict[str, str]:
    cells = {"data": dataset}
    for name, outcomes in zip(SETTINGS, (default, exact), strict=True):
        own = [outcome.score for outcome in outcomes]
        cells[name] = scores(outcomes) + (f" ({min(own):.1f} to {max(own):.1f})" if own else "")
    if default and exact:
        ours, reference = (np.mean([outcome.q for outcome in own], axis=0) for own in (default, exact))
        cells["largest difference in Q"] = f"{np.abs(ours / reference - 1).max():.1%}"
    return cells


def main() -> None:
    study = Study.from_arguments("precision", Study.parser(__doc__).parse_args())
    size = FULL_SIZE if study.full else CPU_SIZE
    run = SCALED_PAPER | {"algorithm": "cql", "eval_every": size["steps"], "log_every": 1_000}
    results = study.run(
        {(data, name): merged(run, size, own, {"dataset": data}) for data in DATASETS for name, own in SETTINGS.items()}
    )
    study.write(
        "Default and exact settings",
        study.method(size) + " In brackets is the seeds' range. Q is the mean over seeds and each 1,000 updates.",
        markdown([row(data, *(results[data, name] for name in SETTINGS)) for data in DATASETS]),
    )


if __name__ == "__main__":
    main()
