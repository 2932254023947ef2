"""The study of imbalanced data: `python -m experiments.imbalance [--full]`.

It runs what the results file lacks, and then writes the tables and the figure. Stop it at any time.
Several copies, one per core or device, share the work.
"""

import argparse
import csv
import math
from pathlib import Path

import filelock

import offline_jax
from experiments.imbalance_report import write_report
from experiments.imbalance_runs import CPU_SIZE, PAPER_SIZE, Run, study
from offline_jax.collection.behaviours import TASKS
from offline_jax.evaluation.scores import normalised_score
from offline_jax.training import metrics_file

RESULTS = Path(__file__).parent / "results"


def read_scores(path: Path) -> dict[str, float]:
    """Each finished run's score, by its key."""
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return {row["key"]: float(row["score"]) for row in csv.DictReader(lines)}


def finish(run: Run, results: Path, workdir: Path) -> None:
    """Trains, unless the result is there or another copy is at it."""
    key = run.key()
    try:
        claim = filelock.FileLock(workdir / f"{key}.lock", timeout=0).acquire()
    except filelock.Timeout:
        return
    with claim:
        if key in read_scores(results):
            return
        print(run, flush=True)
        result = offline_jax.train(run.config(), workdir=workdir / key)
        scores = [normalised_score(TASKS[run.task].env, value) for value in result.metrics["return"][:, 0]]
        curve = [f"{score:.1f}" for score in scores if not math.isnan(score)]
        with filelock.FileLock(workdir / "results.lock"):
            row = run._asdict() | {"key": key, "score": curve[-1], "curve": " ".join(curve)}
            metrics_file.append(results, list(row), [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="the paper's size: 1M updates, 4 seeds, 5 shares")
    parser.add_argument("--report-only", action="store_true", help="train nothing")
    parser.add_argument("--workdir", type=Path, default=Path("runs/imbalance"))
    args = parser.parse_args()

    runs = study(PAPER_SIZE if args.full else CPU_SIZE)
    results = RESULTS / ("imbalance-full.csv" if args.full else "imbalance.csv")
    for run in [] if args.report_only else runs:
        finish(run, results, args.workdir)
    scores = read_scores(results)
    write_report({run: scores.get(run.key()) for run in runs}, results)


if __name__ == "__main__":
    main()
