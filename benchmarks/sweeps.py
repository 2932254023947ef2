"""A sweep's total updates per second beside a single run's, through `train`: `python -m benchmarks.sweeps`."""

import argparse
import statistics
import tempfile

import offline_jax
from benchmarks.worker import make_arrays

SWEEP = {"num_seeds": 4, "sweep": (("agent.critic_rate", (1e-4, 3e-4, 1e-3, 3e-3)),)}


def rate(config: dict[str, object]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        result = offline_jax.train(config | {"estimate": {"when": "never"}}, make_arrays(), folder)
    return result.summary["updates_per_second"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=384, help="in each turn, over all members")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("| algorithm | one member | 4 values x 4 seeds | ratio (range) |\n| --- | --- | --- | --- |")
    for algorithm in ("cql", "bcq"):
        single = {"algorithm": algorithm, "steps": args.updates}
        turns = [(rate(single), rate(single | SWEEP | {"steps": args.updates // 16})) for _ in range(args.rounds)]
        alone, together = map(statistics.median, zip(*turns, strict=True))
        ratios = [sweep / one for one, sweep in turns]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {algorithm} | {alone:.1f} | {together:.1f} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
