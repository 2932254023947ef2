"""Trains one d3rlpy agent in its own environment. Then it acts on each line of observations on standard input."""

import json
import sys
from typing import Any

import d3rlpy
import h5py
import numpy as np

from benchmarks.timing import REPLY


def config(algorithm: str, hidden_sizes: list[int], batch_size: int) -> Any:
    """Its defaults, but with our sizes, our fixed penalty weight and standardised observations."""
    network = d3rlpy.models.VectorEncoderFactory(hidden_sizes)
    kind, own = {
        "bcq": (d3rlpy.algos.BCQConfig, {"imitator_encoder_factory": network, "n_action_samples": 10}),
        "cql": (d3rlpy.algos.CQLConfig, {"alpha_learning_rate": 0}),
        "td3_bc": (d3rlpy.algos.TD3PlusBCConfig, {}),
        "iql": (d3rlpy.algos.IQLConfig, {"value_encoder_factory": network}),
    }[algorithm]
    scaler = d3rlpy.preprocessing.StandardObservationScaler()
    networks = {"actor_encoder_factory": network, "critic_encoder_factory": network}
    return kind(batch_size=batch_size, observation_scaler=scaler, **networks, **own)


def main(path: str, algorithm: str, seed: int, steps: int, hidden_sizes: list[int], batch_size: int) -> None:
    d3rlpy.seed(seed)
    with h5py.File(path) as file:
        arrays = {name: file[name][:] for name in ("observations", "actions", "rewards", "terminals", "timeouts")}
    arrays["timeouts"] &= ~arrays["terminals"]
    learner = config(algorithm, hidden_sizes, batch_size).create()
    quietly = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    learner.fit(d3rlpy.dataset.MDPDataset(**arrays), n_steps=steps, n_steps_per_epoch=steps, **quietly)
    for line in sys.stdin:
        print(REPLY, json.dumps(learner.predict(np.array(json.loads(line), np.float32)).tolist()), flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
