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

    collect = commands.add_parser(
        "collect",
        help="write a built-in dataset, a mixture or any other source as a local Minari dataset",
        epilog="example: offline-jax collect builtin/hopper/random-v0@0.9+builtin/hopper/expert-v0@0.1 --id=mix-v0",
    )
    collect.add_argument("source")
    collect.add_argument("--id", help="the new Minari id; a built-in dataset has one already")
    collect.set_defaults(command=_collect)

    args, overrides = parser.parse_known_args(argv)
    args.overrides = overrides
    if args.overrides and args.command is not _train:
        parser.error(f"unrecognized arguments: {' '.join(args.overrides)}")
    try:
        args.command(args)
    except (InputError, DivergenceError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


def _train(args: argparse.Namespace) -> None:
    from offline_jax.cli.config_flags import config_from_flags
    from offline_jax.training.run import train

    config = config_from_flags(args.config, args.overrides)
    print(config if args.show else train(config, workdir=args.workdir))


def _collect(args: argparse.Namespace) -> None:
    from minari.storage import get_dataset_path

    from offline_jax.collection.recipes import NAMESPACE
    from offline_jax.data.minari_reader import MINARI_ID
    from offline_jax.data.minari_writer import save_as_minari
    from offline_jax.sources import load_dataset

    if not args.id and not MINARI_ID.fullmatch(args.source):
        raise InputError("Name the new dataset, as in --id=mine/mix-v0.")
    if args.id and args.id.startswith(NAMESPACE):
        raise InputError(f"Ids under {NAMESPACE} belong to the built-in datasets. Choose another.")
    dataset = load_dataset(args.source)
    if args.id:
        save_as_minari(dataset, args.id)
    print(f"{dataset} is in {get_dataset_path(args.id or args.source)}")
