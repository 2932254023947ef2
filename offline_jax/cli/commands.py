"""What each subcommand does with its arguments."""

from argparse import Namespace
from pathlib import Path

from minari.storage import get_dataset_path

import offline_jax
from offline_jax import storage
from offline_jax.cli.config_flags import config_from_flags, data_options_from_flags, names_run_folder
from offline_jax.collection.recipes import NAMESPACE
from offline_jax.data.minari_reader import MINARI_ID
from offline_jax.data.minari_writer import save_as_minari
from offline_jax.deployment.export import SUFFIXES
from offline_jax.errors import InputError
from offline_jax.reporting import inspection
from offline_jax.reporting.tables import markdown, mean_and_spread, number
from offline_jax.training import processes, run_folder, run_record
from offline_jax.training.result import best_member


def inspect(args: Namespace) -> None:
    options = data_options_from_flags(args.overrides)
    dataset = offline_jax.load_dataset(args.source, **options)
    picture = Path(args.picture or f"runs/data-{dataset.fingerprint()[:8]}.png").expanduser()
    if picture.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"The picture's file must end in .png, .pdf or .svg, not {picture.name}.")
    print(inspection.inspect(dataset, options, picture))


def train(args: Namespace) -> None:
    if args.distributed:
        processes.connect(args.coordinator, args.num_processes, args.process_id)
    elif args.num_processes is not None or args.process_id is not None:
        raise InputError("--num-processes and --process-id need --coordinator=HOST:PORT.")
    config = config_from_flags(args.config, args.overrides)
    continues = processes.by_leader(lambda: names_run_folder(args.config))
    workdir = args.workdir or (args.config if continues else None)
    result = config if args.show else offline_jax.train(config, workdir=workdir)
    if processes.is_leader():
        print(result)


def report(args: Namespace) -> None:
    print(offline_jax.report(*args.folders, out=args.out))


def evaluate(args: Namespace) -> None:
    returns = offline_jax.evaluate(args.folder, args.episodes, args.env, args.seed, args.member, args.video)
    rows = [
        {"member": str(member), "return": mean_and_spread(own), "worst": number(own.min()), "best": number(own.max())}
        for member, own in returns.items()
    ]
    print(f"{markdown(rows)}\n\nMean and standard deviation of {args.episodes} episodes.")
    if args.video:
        print(f"Wrote {args.video}")


def export(args: Namespace) -> None:
    source, member = Path(args.folder).expanduser(), args.member or 0
    if args.member is None and source.is_dir():
        if (source / run_folder.SUMMARY).exists():
            member = best_member(storage.read_json(source / run_folder.SUMMARY))
        elif len(run_record.read_record(source)["about"]["members"]) > 1:
            raise InputError(f"{source} has not finished, so its members are not ranked. Choose one with --member.")
    policy = offline_jax.load_policy(source, member)
    stem = source / "export" / f"member_{member}" if source.is_dir() else source
    paths = [Path(args.out).expanduser()] if args.out else [stem.with_suffix(suffix) for suffix in SUFFIXES]
    if taken := [path for path in paths if path.exists() and (args.out or not source.is_dir())]:
        raise InputError(f"{taken[0]} exists already, and may be in use. Choose another file, or delete it.")
    for path in paths:
        offline_jax.export_policy(policy, path)
        print(f"Wrote {path}, and its input and output names to {path.name}.json")


def collect(args: Namespace) -> None:
    if not args.id and not MINARI_ID.fullmatch(args.source):
        raise InputError("Name the new dataset, as in --id=mine/mix-v0.")
    if args.id and args.id.startswith(NAMESPACE):
        raise InputError(f"Ids under {NAMESPACE} belong to the built-in datasets. Choose another.")
    dataset = offline_jax.load_dataset(args.source)
    if args.id:
        save_as_minari(dataset, args.id)
    print(f"{dataset} is in {get_dataset_path(args.id or args.source)}")
