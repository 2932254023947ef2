"""d3rlpy's side of the update benchmark. It runs in an environment of its own."""

import sys
from typing import Any

import d3rlpy
import torch
from d3rlpy.models import VectorEncoderFactory

from benchmarks.worker import make_arrays, serve


def matched_config(algorithm: str) -> Any:
    if algorithm == "bcq":
        return d3rlpy.algos.BCQConfig(
            batch_size=100,
            actor_encoder_factory=VectorEncoderFactory([400, 300]),
            critic_encoder_factory=VectorEncoderFactory([400, 300]),
            imitator_encoder_factory=VectorEncoderFactory([750, 750]),
            n_action_samples=10,
        )
    return d3rlpy.algos.CQLConfig(
        batch_size=256,
        actor_encoder_factory=VectorEncoderFactory([256, 256]),
        critic_encoder_factory=VectorEncoderFactory([256, 256]),
        n_action_samples=10,
        alpha_learning_rate=0,
    )


def main() -> None:
    dataset = d3rlpy.dataset.MDPDataset(**make_arrays())
    learner = matched_config(sys.argv[1]).create(device=torch.cuda.is_available())
    learner.build_with_dataset(dataset)
    serve(lambda count: [learner.update(dataset.sample_transition_batch(learner.batch_size)) for _ in range(count)])


if __name__ == "__main__":
    main()
