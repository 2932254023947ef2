"""d3rlpy's side, in an environment of its own. Each line of standard input asks for one timed turn."""

import functools
import json
import sys
import tempfile
from typing import Any

import d3rlpy
import numpy as np
import torch
from d3rlpy.models import VectorEncoderFactory

from benchmarks.timing import REPLY, Job, make_arrays, once, seconds_per_unit

FOLDER = tempfile.TemporaryDirectory()


def matched_config(algorithm: str, candidates: int = 10) -> Any:
    """Our `paper` presets' networks and numbers of sampled actions, and the batch sizes that we time."""
    if algorithm == "bcq":
        wide = VectorEncoderFactory([400, 300])
        networks = {"actor_encoder_factory": wide, "critic_encoder_factory": wide}
        vae = VectorEncoderFactory([750, 750])
        return d3rlpy.algos.BCQConfig(
            batch_size=100, n_action_samples=candidates, imitator_encoder_factory=vae, **networks
        )
    if algorithm == "ddpg":
        wide = VectorEncoderFactory([400, 300])
        return d3rlpy.algos.DDPGConfig(batch_size=100, actor_encoder_factory=wide, critic_encoder_factory=wide)
    if algorithm == "rebrac":
        return d3rlpy.algos.ReBRACConfig(
            batch_size=256,
            actor_encoder_factory=VectorEncoderFactory([256] * 3),
            critic_encoder_factory=VectorEncoderFactory([256] * 3, use_layer_norm=True),
        )
    # Its default networks are 256-256.
    return {
        "cql": functools.partial(d3rlpy.algos.CQLConfig, n_action_samples=10, alpha_learning_rate=0),
        "td3_bc": d3rlpy.algos.TD3PlusBCConfig,
        "iql": d3rlpy.algos.IQLConfig,
        "bc": d3rlpy.algos.BCConfig,
    }[algorithm](batch_size=256)


@functools.lru_cache(1)
def dataset(size: str) -> Any:
    """From arrays, for its Minari loader misaligns episodes."""
    return d3rlpy.dataset.MDPDataset(**make_arrays(size))


def built(algorithm: str, size: str, **options: int) -> Any:
    learner = matched_config(algorithm, **options).create(device=torch.cuda.is_available())
    learner.build_with_dataset(dataset(size))
    return learner


def updates_of(learner: Any, size: str) -> Job:
    return once(
        lambda: [learner.update(dataset(size).sample_transition_batch(learner.batch_size)) for _ in range(2)], 2
    )


def update(algorithm: str, size: str) -> Job:
    return updates_of(built(algorithm, size), size)


def estimate(size: str) -> Job:
    config = d3rlpy.ope.FQEConfig(batch_size=256, n_critics=3, encoder_factory=VectorEncoderFactory([128, 128]))
    learner = d3rlpy.ope.FQE(built("cql", size), config, device=torch.cuda.is_available())
    learner.build_with_dataset(dataset(size))
    return updates_of(learner, size)


def policy_call(algorithm: str, size: str) -> Job:
    learner, observation = built(algorithm, size, candidates=100), make_arrays(size)["observations"][:1]
    return once(lambda: learner.predict(observation))


def checkpoint(size: str) -> Job:
    return once(functools.partial(built("cql", size).save, f"{FOLDER.name}/model.d3"))


def load(path: str) -> Job:
    return once(lambda: d3rlpy.dataset.MDPDataset(**np.load(path)))


def main() -> None:
    @functools.lru_cache(1)
    def prepared(name: str, *arguments: str) -> Job:
        job = {own.__name__: own for own in (update, estimate, policy_call, checkpoint, load)}[name](*arguments)
        job()
        return job

    for line in sys.stdin:
        request, at_least = json.loads(line)
        print(REPLY, seconds_per_unit(prepared(*request), at_least), flush=True)


if __name__ == "__main__":
    main()
