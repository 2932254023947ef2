"""Any algorithms on the public Gym-MuJoCo data: `python -m experiments.public_benchmark [--d4rl=FOLDER]`.

Without a folder of D4RL's v2 files it takes Minari's `mujoco/*` sets, which are downloaded on first use.
"""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from experiments.study import Config, Study, merged, scores
from offline_jax.algorithms.presets import PRESET_NAMES
from offline_jax.collection.behaviours import TASKS
from offline_jax.evaluation.d4rl import d4rl_id
from offline_jax.reporting.tables import markdown

MINARI_SETS = [f"mujoco/{task}/{kind}-v0" for task in TASKS for kind in ("simple", "medium", "expert")]
D4RL_FILE = re.compile(rf"({'|'.join(TASKS)})[-_]([a-z_-]+)-v2\.(?:hdf5|h5)", re.IGNORECASE)
# The last scores after 1M updates, from the README of CORL (Tarasov et al., github.com/tinkoff-ai/CORL).
PUBLISHED_ALGORITHMS = ("bc", "td3_bc", "cql", "iql")
PUBLISHED = {
    "halfcheetah-medium": (42.4, 48.1, 47.0, 48.3),
    "halfcheetah-medium-replay": (35.7, 44.8, 45.0, 44.5),
    "halfcheetah-medium-expert": (56.0, 90.8, 95.6, 94.7),
    "hopper-medium": (53.5, 60.4, 59.1, 67.5),
    "hopper-medium-replay": (29.8, 64.4, 95.1, 97.4),
    "hopper-medium-expert": (52.3, 101.2, 99.3, 107.4),
    "walker2d-medium": (63.2, 82.7, 80.8, 80.9),
    "walker2d-medium-replay": (21.8, 85.6, 73.1, 82.2),
    "walker2d-medium-expert": (99.0, 110.0, 109.6, 111.7),
}
CAVEAT = (
    "Published scores are CORL's, on D4RL's data alone. They come from settings tuned for each task, and ours from "
    "one preset. D4RL's files are scored in the simulator that made them, and Minari's sets in the v5 environments."
)


def d4rl_sets(folder: Path) -> dict[str, Config]:
    """By D4RL's name. Its files name no environment."""
    matches = [match for path in sorted(folder.glob("*")) if (match := D4RL_FILE.fullmatch(path.name))]
    if not matches:
        raise SystemExit(f"{folder} holds no file with a name like hopper_medium-v2.hdf5.")
    return {
        f"{match[1]}-{match[2].replace('_', '-')}".lower(): {
            "dataset": str(folder / match[0]),
            "env": d4rl_id(TASKS[match[1].lower()].env.rpartition("-")[0]),
        }
        for match in matches
    }


def published(name: str, algorithm: str) -> str:
    return str(dict(zip(PUBLISHED_ALGORITHMS, PUBLISHED.get(name, ()), strict=False)).get(algorithm, ""))


def main(argv: Sequence[str] | None = None) -> None:
    parser = Study.parser(__doc__, has_sizes=False)
    parser.add_argument("--d4rl", type=Path, metavar="FOLDER")
    parser.add_argument("--minari", nargs="+", default=MINARI_SETS, metavar="ID")
    parser.add_argument("--algorithms", nargs="+", default=[*PUBLISHED_ALGORITHMS, "rebrac", "bcq", "rc_cql"])
    parser.add_argument("--preset", choices=PRESET_NAMES, default="default")
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, default=4)
    args = parser.parse_args(argv)
    study = Study.from_arguments("public_benchmark" + " --d4rl=FOLDER" * bool(args.d4rl), args)

    sets = d4rl_sets(args.d4rl.expanduser()) if args.d4rl else {name: {"dataset": name} for name in args.minari}
    size = {"preset": args.preset, "steps": args.steps, "num_seeds": args.seeds}
    run = {"eval_every": max(1, args.steps // 20), "log_every": 1_000}
    cells = itertools.product(sets, args.algorithms)
    results = study.run({(name, own): merged({"algorithm": own}, size, run, sets[name]) for name, own in cells})
    rows = [
        {"data": name, "algorithm": algorithm, "score": scores(outcomes), "published": published(name, algorithm)}
        for (name, algorithm), outcomes in results.items()
    ]
    study.write("The public benchmark", study.method(size), markdown(rows), CAVEAT)


if __name__ == "__main__":
    main()
