"""`train`: from a config to a run folder."""

import contextlib
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from offline_jax import backend, settings, storage
from offline_jax.config import Config, Request, preset_settings, read_config
from offline_jax.console import say
from offline_jax.errors import DivergenceError, InputError
from offline_jax.evaluation.estimates import estimate_values
from offline_jax.reporting.curves import draw_curves
from offline_jax.reporting.runs import read_runs
from offline_jax.reporting.sampling import draw_cluster_shares
from offline_jax.reporting.tensorboard import tensorboard_callback
from offline_jax.training import metrics_file, processes, run_folder, run_record
from offline_jax.training.recorder import Callback
from offline_jax.training.result import Result, summarise
from offline_jax.training.run_folder import GroupFiles
from offline_jax.training.setup import set_up
from offline_jax.training.survey import Datasets, Group, survey
from offline_jax.training.trainer import Trainer


def train(
    config: Config, dataset: Any = None, workdir: str | os.PathLike | None = None, callback: Callback | None = None
) -> Result:
    """Trains one member for each seed and each combination in the sweep, and writes a run folder.

    Args:
        config: from `default_config`. Keys that it does not give take their values from its preset.
        dataset: a `Dataset` or anything that `load_dataset` takes, in place of `config.dataset`.
        workdir: the run folder; by default one under `runs/`, named after the config and the data.
            If it holds this same run, that is continued, extended to a larger `steps`, or just reported.
            It then keeps the preset's values that it began with.
        callback: given a `Log` for each row of metrics.csv. Returning True ends that group's training.
    """
    backend.keep_compiled_programs()
    request, folder = read_config(config), Path(workdir).expanduser() if workdir else None
    stored = processes.by_leader(lambda: run_record.stored_presets(folder) if folder else {})
    request = request._replace(stored_presets={**request.stored_presets, **stored})
    groups, datasets, record = survey(request, dataset)
    folder = folder or run_record.default_folder(record)
    columns = [*metrics_file.FIRST_COLUMNS, *dict.fromkeys(name for group in groups for name in group.metrics)]
    files = [
        GroupFiles(folder, number, [member.number for member in group.members], columns)
        for number, group in enumerate(groups)
    ]
    with run_folder.claim(folder, record) if processes.is_leader() else contextlib.nullcontext():
        if summary := processes.by_leader(lambda: run_folder.start(folder, record, files)):
            say("This run has finished already.")
            return Result(folder, summary)
        _name_presets(groups, request)
        outcomes = []
        for group, own in zip(groups, files, strict=True):
            title = f"Training {group.plan.run.algorithm}" + f" ({own.number + 1}/{len(groups)})" * (len(groups) > 1)
            finished = processes.by_leader(functools.partial(own.read_outcome, group.plan.run.steps))
            outcomes.append(finished or _train_group(group, datasets, own, callback, title))
        summary = summarise(outcomes)
        if all(member["diverged_at"] for member in summary["members"]):
            raise DivergenceError(
                f"Every member diverged, the last at update "
                f"{max(member['diverged_at'] for member in summary['members']):,}. Try lower rates or a lower discount."
            )
        return Result(folder, processes.by_leader(lambda: _finish(folder, summary)))


def _name_presets(groups: list[Group], request: Request) -> None:
    for name, run in {group.plan.preset_name: group.plan.run for group in groups}.items():
        is_todays = preset_settings(run.algorithm, run.preset, request) == preset_settings(run.algorithm, run.preset)
        say(f"Preset {name}" + ("." if is_todays else ", as this run stored it. Its values have changed since."))


def _train_group(
    group: Group, datasets: Datasets, files: GroupFiles, callback: Callback | None, title: str
) -> dict[str, Any]:
    dataset, fingerprint = datasets.get(group.plan)
    if fingerprint != group.fingerprint:
        raise InputError(f"{dataset.source} has changed since this run began.")
    with contextlib.ExitStack() as stack:
        setup = stack.enter_context(set_up(group.plan, dataset, group.env))
        callbacks = [callback] if callback else []
        if processes.is_leader() and group.plan.run.tensorboard:
            callbacks.append(stack.enter_context(tensorboard_callback(files.folder / run_folder.TENSORBOARD)))
        if processes.is_leader() and setup.facts["clusters"]:
            picture = files.folder / (f"sampling_{files.number}.png" if files.number else "sampling.png")
            heading = f"{group.plan.sampler.name}: {setup.facts['effective_sample_size']:,.0f} effective rows"
            draw_cluster_shares(setup.facts["clusters"], f"Sampler {heading} of {len(dataset):,}", picture)
        trainer = Trainer(group.members, setup, files, callbacks, may_stop=callback is not None)
        trainer.train(title)
        outcome = _outcome(group, trainer, _estimates(group, trainer))
    processes.by_leader(lambda: files.save_outcome(group.plan.run.steps, outcome))
    return outcome


def _estimates(group: Group, trainer: Trainer) -> dict[int, dict[str, Any]]:
    """By member, for those that did not diverge."""
    options = group.plan.estimate
    if options.when == "never" or (options.when == "auto" and group.env):
        return {}
    columns = zip(group.members, trainer.policies(), trainer.progress.diverged_at, strict=True)
    sound = {member.number: policy for member, policy, diverged_at in columns if not diverged_at}
    estimates = estimate_values(list(sound.values()), trainer.setup.dataset, **settings.values(options))
    return {number: estimate._asdict() for number, estimate in zip(sound, estimates, strict=True)}


def _outcome(group: Group, trainer: Trainer, estimates: Mapping[int, Any]) -> dict[str, Any]:
    progress = trainer.progress
    columns = zip(group.members, progress.episode_returns, progress.policy_steps, progress.diverged_at, strict=True)
    members = [
        {
            "member": member.number,
            "seed": member.seed,
            "settings": member.settings,
            "return": float(np.mean(episodes)) if episodes and not diverged_at else None,
            "episode_returns": episodes,
            "estimate": estimates.get(member.number),
            "policy_step": policy_step,
            "diverged_at": diverged_at or None,
        }
        for member, episodes, policy_step, diverged_at in columns
    ]
    timings = {key: getattr(progress, key) for key in ("timed_updates", "timed_seconds", "compile_seconds")}
    return {"members": members, "dataset_return": group.dataset_return, **trainer.setup.facts, **timings}


def _finish(folder: Path, summary: Mapping[str, Any]) -> dict[str, Any]:
    draw_curves(read_runs([folder]), folder / run_folder.CURVES)
    storage.write_json(folder / run_folder.SUMMARY, summary)  # last, for it marks the run as finished
    return storage.read_json(folder / run_folder.SUMMARY)
