"""Our side of the update benchmark: the loop that `train` runs, on a config given as JSON."""

import json
import sys

import offline_jax
from benchmarks.worker import make_arrays, serve
from offline_jax.algorithms import get_algorithm
from offline_jax.config import make_plan
from offline_jax.data.samplers import Sampler
from offline_jax.training.learner import Learner


def main() -> None:
    plan = make_plan(json.loads(sys.argv[1]))
    algorithm = get_algorithm(plan.run.algorithm)
    sampler = Sampler(offline_jax.load_dataset(make_arrays()), plan.sampler)
    buffer = sampler.fill_buffer(needs=algorithm.NEEDS)
    learner = Learner(algorithm, [plan.agent], [0], buffer, plan.run.batch_size)
    serve(learner.advance)


if __name__ == "__main__":
    main()
