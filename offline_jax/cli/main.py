"""The command's arguments and its exits. Heavy imports wait until a subcommand needs them."""

import argparse
import sys
from collections.abc import Sequence

from offline_jax.errors import DivergenceError, InputError


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="offline-jax", description="Offline reinforcement learning in JAX.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    train = commands.add_parser(
        "train",
        help="train a policy from a dataset",
        usage="%(prog)s --config=FILE_OR_ALGORITHM [--config.KEY=VALUE ...] [--workdir=DIR]",
        epilog="example: offline-jax train --config=cql --config.dataset=log.hdf5 --config.env=Hopper-v5",
        allow_abbrev=False,
    )
    train.add_argument("--config", required=True, help="a config file, or an algorithm's name for its defaults")
    train.add_argument("--workdir", help="the run folder (default: one under runs/)")
    train.add_argument("--show", action="store_true", help="print every config key and its value, and stop")
    train.set_defaults(command=_train)

    args, overrides = parser.parse_known_args(argv)
    try:
        args.command(args, overrides)
    except (InputError, DivergenceError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


def _train(args: argparse.Namespace, overrides: list[str]) -> None:
    from offline_jax.cli.config_flags import config_from_flags
    from offline_jax.training.run import train

    config = config_from_flags(args.config, overrides)
    print(config if args.show else train(config, workdir=args.workdir))
