"""Writes the log that `docs/own-data.md` uses: `python -m experiments.heater_log heater.csv`.

A careless thermostat heats a room for four weeks. The logger is off at weekends, and loses a few readings.
"""

import sys

import numpy as np
import pandas


def main(path: str) -> None:
    rng = np.random.default_rng(0)
    times = pandas.date_range("2025-01-06", periods=28 * 144, freq="10min")
    outside = 5 + 6 * np.sin(2 * np.pi * np.arange(len(times)) / 144) + np.cumsum(rng.normal(0, 0.05, len(times)))
    room, valve = np.full(len(times) + 1, 18.0), np.zeros(len(times))
    for step in range(len(times)):
        valve[step] = np.clip(45 + 8 * (19.5 - room[step]) + rng.normal(0, 20), 0, 100)
        room[step + 1] = room[step] + 0.03 * valve[step] + 0.1 * (outside[step] - room[step]) + rng.normal(0, 0.05)
    log = pandas.DataFrame({"Time": times, "Room temp": room[:-1], "Outside temp": outside, "Valve": valve})
    log.loc[rng.choice(len(log), 5), "Outside temp"] = np.nan
    log[times.day_of_week < 5].to_csv(path, index=False, float_format="%.2f", mode="x")


if __name__ == "__main__":
    main(sys.argv[1])
