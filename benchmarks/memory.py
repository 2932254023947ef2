"""The peak memory to load a table of 10M rows and train on it: `python -m benchmarks.memory`, on Linux."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import offline_jax

OBSERVATIONS, ACTIONS, ROWS_PER_PIECE = 30, 6, 100_000


def piece(start: int) -> pa.Table:
    rng, rows = np.random.default_rng(start), np.arange(start, start + ROWS_PER_PIECE)
    names = [*(f"obs_{n}" for n in range(OBSERVATIONS)), *(f"action_{n}" for n in range(ACTIONS)), "reward"]
    numbers = {name: rng.standard_normal(len(rows), np.float32) for name in names}
    return pa.table({"episode": rows // 500, "step": rows % 500, **numbers, "terminated": rows % 1000 == 999})


def write(path: Path, rows: int) -> None:
    writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with writer(path, piece(0).schema) as file:
        for start in range(0, rows, ROWS_PER_PIECE):
            file.write_table(piece(start))


def train_and_report_peak(path: Path) -> None:
    dataset = offline_jax.load_dataset(path)
    offline_jax.train({"algorithm": "cql", "steps": 50, "estimate": {"steps": 50}}, dataset, f"{path}.run")
    size = sum(getattr(dataset, name).nbytes for name in ("observations", "actions", "rewards", "next_observations"))
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    print(f"{path.suffix}: arrays {size / 1e9:.2f} GB, peak {peak / 1e9:.2f} GB, ratio {peak / size:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peak-of", type=Path, help="measure this file's peak in this process")
    args = parser.parse_args()
    if args.peak_of:
        return train_and_report_peak(args.peak_of)
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder, "log.csv"), Path(folder, "log.parquet")):
            write(path, 10_000_000)
            subprocess.run([sys.executable, "-m", "benchmarks.memory", f"--peak-of={path}"], check=True)


if __name__ == "__main__":
    main()
