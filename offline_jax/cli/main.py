"""The command's arguments and its exits. Heavy imports wait until the arguments have been read."""

import argparse
import errno
import gc
import os
import sys
from collections.abc import Sequence

from offline_jax.errors import DivergenceError, InputError, first_line


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    args, overrides = parser.parse_known_args(argv)
    args.overrides = overrides
    if overrides and args.command not in ("train", "inspect"):
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    args.distributed = args.command == "train" and (args.distributed or args.coordinator is not None)
    gc.set_threshold(100_000)  # imports and tracing make many objects, and little garbage
    try:
        from offline_jax.cli import commands

        getattr(commands, args.command)(args)
    except (InputError, DivergenceError, OSError) as error:
        is_full = getattr(error, "errno", None) == errno.ENOSPC
        _exit(f"Error: {error}" + ". Make room, and run the same command again." * is_full, at_once=args.distributed)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    except (RuntimeError, ValueError) as error:
        if not args.distributed:
            raise
        advice = "If another process has stopped, its message says why. The same commands continue the run."
        _exit(f"Error: {first_line(error)[:200]}\n{advice}", at_once=True)


def _exit(message: str, at_once: bool) -> None:
    if not at_once:
        sys.exit(message)
    print(message, file=sys.stderr, flush=True)
    os._exit(1)  # a normal exit would wait for the other processes, which wait for this one


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="offline-jax", description="Offline reinforcement learning in JAX.")
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")

    inspect = commands.add_parser(
        "inspect",
        help="show how a log is read, what it holds, and the command to train on it",
        usage="%(prog)s SOURCE [--KEY=VALUE ...] [--picture=FILE]",
        epilog="KEY is any of a config's data.* keys, which `offline-jax train --config=cql --show` lists. example: "
        "offline-jax inspect log.csv --observations='temp_*,flow' --actions=valve --reward=-energy --episode=batch",
        allow_abbrev=False,
    )
    inspect.add_argument("source", metavar="SOURCE", help="a file, a folder, a quoted glob or a dataset's id")
    inspect.add_argument("--picture", metavar="FILE", help="default: one under runs/")

    train = commands.add_parser(
        "train",
        help="train a policy, or a sweep of them, from a dataset",
        usage="%(prog)s --config=NAME [--config.KEY=VALUE ...] [--workdir=DIR]",
        epilog="example: offline-jax train --config=cql --config.dataset=log.hdf5 --config.env=Hopper-v5",
        allow_abbrev=False,
    )
    train.add_argument(
        "--config",
        required=True,
        metavar="NAME",
        help="an algorithm (cql), its published settings (cql:paper), a config file, or a run folder to continue",
    )
    train.add_argument("--workdir", help="the run folder (default: one under runs/)")
    train.add_argument("--show", action="store_true", help="print every config key and its value, and stop")
    several = train.add_argument_group("several processes")
    several.add_argument("--distributed", action="store_true", help="find the others through Slurm, MPI or a TPU pod")
    several.add_argument("--coordinator", metavar="HOST:PORT", help="or name process 0, and give the next two")
    several.add_argument("--num-processes", type=int)
    several.add_argument("--process-id", type=int)

    report = commands.add_parser("report", help="compare run folders in a table and in plots")
    report.add_argument("folders", nargs="+", metavar="DIR")
    report.add_argument("--out", help="the folder for the plots (default: report/ in the first DIR)")

    evaluate = commands.add_parser("evaluate", help="run a folder's policies in an environment")
    evaluate.add_argument("folder", metavar="DIR")
    evaluate.add_argument("--episodes", type=int, default=10)
    evaluate.add_argument("--env", default="", help="a Gymnasium id (default: the run's own)")
    evaluate.add_argument("--seed", type=int, default=0, help="of the starting states")
    evaluate.add_argument("--member", type=int, help="this one alone")
    evaluate.add_argument("--video", metavar="FILE", help="film one episode, as .mp4 or .gif")

    export = commands.add_parser("export", help="write a policy as ONNX and as a serialised JAX function")
    export.add_argument("folder", metavar="DIR", help="a run folder, or a policy file")
    export.add_argument("--member", type=int, help="default: the best by its last return, or else by its estimate")
    export.add_argument("--out", metavar="FILE", help="one new .onnx or .jaxexport file (default: both, in DIR/export)")

    collect = commands.add_parser(
        "collect",
        help="write a built-in dataset, a mixture or any other source as a local Minari dataset",
        epilog="example: offline-jax collect builtin/hopper/random-v0@0.9+builtin/hopper/expert-v0@0.1 --id=mix-v0",
    )
    collect.add_argument("source")
    collect.add_argument("--id", help="the new Minari id; a built-in dataset has one already")
    return parser
