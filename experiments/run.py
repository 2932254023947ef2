"""`python -m experiments.run --config=configs/bcq_hopper.py`: the same as `offline-jax train`."""

import sys

from offline_jax.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
