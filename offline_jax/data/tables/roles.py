"""Which column is what."""

import dataclasses
import fnmatch
import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from offline_jax.data.options import DataOptions, split
from offline_jax.errors import InputError

NONE = "none"
USUAL = {
    "reward": ("reward", "rewards", "rew", "r"),
    "episode": (
        *(f"{stem}{end}" for stem in ("episode", "ep", "eps", "traj", "trajectory") for end in ("", "_id", "_index")),
        *("episodes", "episode_ids", "episode_number", "episodeid", "mdp_id"),
    ),
    "terminated": ("terminated", "terminal", "terminals", "termination", "terminations", "is_terminal"),
    "truncated": ("truncated", "truncation", "truncations", "timeout", "timeouts", "episode_terminals", "is_last"),
    "start": ("episode_start", "episode_starts", "is_first"),
    "step": ("step", "timestep", "time_step", "step_id", "step_index", "frame_index", "transition_number"),
    "time": ("time", "timestamp", "datetime", "date_time", "utc_timestamp"),
    "done": ("done", "dones"),
}
STEMS = {
    "observations": (r"(obs|observations?)([_.\[].*|\d+)?", r"states?([_.\[].*|\d+)?", r"s_?\d+"),
    "actions": (r"(act|actions?)([_.\[].*|\d+)?", r"a_?\d+"),
}
EPISODE_HINT = re.compile(
    r"done|episode|traj|terminat|terminal|trunc|timeout|(^|_)(masks?|first|last|starts?|resets?)$"
)
MOST_LISTED = 60


@dataclasses.dataclass(frozen=True)
class Roles:
    """Column names. An empty one is absent."""

    observations: list[str]
    actions: list[str]
    next_observations: list[str]
    reward: str  # empty if it is computed
    episode: str
    time: str
    terminated: str
    truncated: str
    start: str
    done: str  # ends an episode; a termination unless `truncated` is set too

    def notes(self, columns: Sequence[str]) -> list[str]:
        named = {role: [own] if isinstance(own, str) else own for role, own in dataclasses.asdict(self).items() if own}
        used = {name for own in named.values() for name in own}
        named["other columns"] = [name for name in columns if name not in used]
        return [f"{role}: {listed(own)}" for role, own in named.items() if own]


@functools.lru_cache(maxsize=100_000)
def normal(name: Any) -> str:
    """Letter case, and spaces or hyphens for underscores, do not matter."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", str(name)).strip().casefold())


def listed(names: Sequence[Any]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(map(str, names[:MOST_LISTED])) + more


def may_mark_episodes(name: str) -> bool:
    return bool(EPISODE_HINT.search(normal(name)))


def natural_key(text: str) -> list[Any]:
    """Sorts ep2 before ep10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", text))]


def matching(wanted: str, columns: Sequence[str]) -> list[str]:
    """The columns that a name means."""
    return [name for name in columns if name == wanted] or [name for name in columns if normal(name) == normal(wanted)]


def find_one(wanted: str, columns: Sequence[str]) -> str:
    found = matching(wanted, columns)
    if len(found) != 1:
        problem = f"Several columns are named {wanted!r}" if found else f"There is no column {wanted!r}"
        raise InputError(f"{problem}. The columns are: {listed(columns)}.")
    return found[0]


def find_roles(columns: Sequence[str], options: DataOptions, computes_reward: bool) -> Roles:
    actions = _several("actions", options.actions, columns)
    observations = _several("observations", options.observations, [name for name in columns if name not in actions])
    observations = [name for name in observations if not set(observations) & set(_earlier(name, columns))]
    free = [name for name in columns if name not in (*observations, *actions)]

    def one(role: str, usual: str = "") -> str:
        wanted = getattr(options, role, "")
        if wanted:
            return "" if wanted == NONE else find_one(wanted, columns)
        # A capital T is more often a temperature.
        found = [name for name in free if normal(name) in USUAL[usual or role] or (usual, name) == ("step", "t")]
        if len(found) > 1:
            raise InputError(f"The {role} could be any of: {listed(found)}. Choose one with {role}=NAME.")
        return "".join(found)

    reward = "" if computes_reward else one("reward")
    if not (reward or computes_reward):
        raise _not_found("reward", columns)
    marks = {role: one(role) for role in ("episode", "terminated", "truncated", "start")}
    marks["done"] = "" if (done := one("done")) in marks.values() else done
    _check_marks(marks, free, options)
    time = one("time", "step") or one("time")
    return Roles(observations, actions, _next(observations, options, columns), reward, time=time, **marks)


def _several(role: str, wanted: str, columns: Sequence[str]) -> list[str]:
    if not wanted:
        return _usual_group(role, columns)
    found: list[str] = []
    for item in [wanted] if matching(wanted, columns) else split(wanted):
        pattern = re.sub(r"(?<=\w)_(?=\w[^\[\]]*\])", "-", normal(item))  # a range, as in [0-3], keeps its hyphen
        by_glob = _in_order([name for name in columns if fnmatch.fnmatchcase(normal(name), pattern)])
        found += [find_one(item, columns)] if matching(item, columns) or not by_glob else by_glob
    return [find_one(name, columns) for name in dict.fromkeys(found)]


def _usual_group(role: str, columns: Sequence[str]) -> list[str]:
    current = [name for name in columns if not _earlier(name, columns)]
    groups = [own for stem in STEMS[role] if (own := [name for name in current if re.fullmatch(stem, normal(name))])]
    if not groups:
        raise _not_found(role, columns)
    # `action` beside `action_prob`, or `obs_0` beside `obs_id`, are hardly all of one kind.
    kinds = {
        (bool(re.fullmatch(r"[a-z]+", normal(name))), bool(re.fullmatch(r"[a-z]+[_.\[]?\d+\]?", normal(name))))
        for name in groups[0]
    }
    if len(groups) > 1 or len(kinds) > 1:
        candidates = [name for group in groups for name in group]
        raise InputError(f"The {role} could be any of: {listed(candidates)}. Choose them with {role}=NAMES.")
    return [find_one(name, columns) for name in _in_order(groups[0])]


def _in_order(names: list[str]) -> list[str]:
    """Numbered columns by their numbers, and others as the table has them."""
    is_numbered = len({re.sub(r"\d+", "0", normal(name)) for name in names}) == 1
    return sorted(names, key=lambda name: natural_key(normal(name))) if is_numbered else names


def _earlier(name: str, columns: Sequence[str]) -> list[str]:
    """The columns whose next values this one holds."""
    stem = re.sub(r"^next[_.]|_next(?=_|$)", "", normal(name), count=1)
    return matching(stem, columns) if stem != normal(name) else []


def _next(observations: list[str], options: DataOptions, columns: Sequence[str]) -> list[str]:
    if options.next_observations == NONE:
        return []
    given = _several("next_observations", options.next_observations, columns) if options.next_observations else []
    pairs = {earlier: name for name in given or columns for earlier in _earlier(name, columns)}
    paired = [pairs[name] for name in observations if name in pairs]
    found = paired if len(paired) == len(observations) else given or paired
    if found and len(found) != len(observations):
        raise InputError(
            f"There are {len(observations)} observation columns, but {len(found)} next ones: {listed(found)}. "
            f"Name them with next_observations=NAMES, or set next_observations={NONE}."
        )
    return found


def _check_marks(marks: dict[str, str], free: Sequence[str], options: DataOptions) -> None:
    if done := marks["done"]:
        if marks["terminated"] or marks["truncated"] or options.time_limit or options.terminated == NONE:
            return
        raise InputError(
            f"{done!r} does not tell terminations from time limits. Set terminated={done} if nothing follows those "
            f"rows, truncated={done} if the process would go on, or time_limit=STEPS."
        )
    hints = [name for name in free if may_mark_episodes(name)]
    if hints and not any(marks.values()) and options.episode != NONE:
        raise InputError(
            f"These columns may mark episodes: {listed(hints)}. "
            f"Name one as episode, terminated, truncated or start, or set episode={NONE}."
        )


def _not_found(role: str, columns: Sequence[str]) -> InputError:
    return InputError(f"No column has a usual name for the {role}. Set {role}=... from: {listed(columns)}.")
