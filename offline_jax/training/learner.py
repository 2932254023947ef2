"""Members that share a compiled program: where they live, and how they advance."""

import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from offline_jax import backend
from offline_jax.algorithms.common import REWARD_POWERS, Algorithm, Hyper, Params
from offline_jax.batch import Batch
from offline_jax.data.lookahead import to_batch
from offline_jax.data.replay_buffer import ReplayBuffer
from offline_jax.training import loop, processes
from offline_jax.training.loop import BY_MEMBER, SHARED, Block, Carry, Own, Shared

ROWS_SHARE, TEMPORARIES_SHARE = 0.4, 0.3  # the most that each may take of a device's memory
# Updates in a block. With rows from the host it is short, so that it takes little memory and a signal never waits long.
LONG_BLOCK, SHORT_BLOCK, SHORTEST_BLOCK = 1_000, 50, 8


class Learner:
    """Runs members in waves. A wave is one call of the program, and has as many members on each device."""

    def __init__(
        self,
        algorithm: Algorithm,
        hypers: Sequence[Hyper],
        seeds: Sequence[int],
        buffer: ReplayBuffer,
        batch_size: int,
        members_per_device: int = 0,
        usual_length: int = 200,
    ) -> None:
        """One member per entry of `hypers` and `seeds`. The `hypers` may differ in traced settings.

        Args:
            members_per_device: in a wave; 0 leaves it to the kind of device and its memory.
            usual_length: of the calls to `advance`.
        """
        started = time.perf_counter()
        self.algorithm, self.buffer, self.batch_size, self.size = algorithm, buffer, batch_size, len(seeds)
        self.step, self.row_start = 0, 0  # the log's current row sums the updates between these
        self._style = backend.style()
        # Every process must take part, but a lone one can leave devices idle.
        self._mesh = Mesh(jax.devices()[: self.size if jax.process_count() == 1 else None], BY_MEMBER[:1])
        facts = {"effective_rows": buffer.effective_rows}
        if hypers[0].value_range != "ignore":
            facts["lowest_reward"], facts["highest_reward"] = buffer.reward_range()
        hypers = [own.replace(**facts) for own in hypers]
        hyper = jax.tree.map(lambda *values: np.array(values, np.float32), *hypers)
        self._own = Own(hyper, np.array(seeds, np.uint32))  # type: ignore[arg-type]
        rows_fit = _bytes(buffer.columns) < ROWS_SHARE * backend.device_memory()
        self._streams = not (self._style.keeps_rows and rows_fit and len(buffer) == buffer.capacity)
        resident = () if self._streams else (buffer.columns, buffer.odds, buffer.lookahead)
        self._shared = self._place(Shared(buffer.scaling, *resident), SHARED)
        self._threads = ThreadPoolExecutor(backend.num_threads())

        most = math.ceil(self.size / self._mesh.size)
        per_device = min(most, members_per_device or (most if self._style.vmaps_members else 1))
        self._lay_out(per_device)
        while per_device > 1 and (excess := self._memory_excess(min(usual_length, self._block_length))) > 1:
            per_device = max(1, int(per_device / excess))
            self._lay_out(per_device)
        init, example = loop.init_program(algorithm, self._mesh), self._place(example_batch(buffer), SHARED)
        self._carries = [init(own, example) for own in self._owns]
        self.compile_seconds = time.perf_counter() - started

    @property
    def stride(self) -> int:
        """So many updates take a few seconds at most."""
        return LONG_BLOCK if self._style.vmaps_members else self._block_length

    def advance(self, length: int) -> None:
        """Makes `length` updates of every member."""
        end = self.step + length
        blocks = [(start, min(self._block_length, end - start)) for start in range(self.step, end, self._block_length)]
        started = time.perf_counter()
        programs = {size: self._program(size) for _, size in blocks}
        self.compile_seconds += time.perf_counter() - started

        def advance_wave(wave: int) -> None:
            # All are drawn first. Then the host gathers a block's rows while the device runs the one before.
            draws = [self._draw(wave, start, size) for start, size in blocks]
            for (start, size), drawn in zip(blocks, draws, strict=True):
                own = self._owns[wave]
                if drawn is not None:
                    own = own._replace(batches=self._place(self.buffer.take(drawn), BY_MEMBER))
                self._carries[wave] = programs[size](self._carries[wave], own, self._shared, self._block(start, size))
            jax.block_until_ready(self._carries[wave].diverged_at)

        list(self._threads.map(advance_wave, range(len(self._waves))))
        self.step = end

    def metrics(self) -> dict[str, np.ndarray]:
        """Each member's means since `row_start`, in the user's units."""
        factor, count = float(self.buffer.scaling.reward_factor), self.step - self.row_start
        totals = self._fetch(lambda carry: carry.totals)
        return {name: totals[name] / (count * factor ** REWARD_POWERS.get(name, 0)) for name in self.algorithm.METRICS}

    def diverged_at(self) -> np.ndarray:
        return self._fetch(lambda carry: carry.diverged_at)

    def states(self) -> Any:
        return self._fetch(lambda carry: carry.state)

    def policy_params(self) -> list[Params]:
        """Returns each member's policy parameters, averaged over recent updates if its settings ask for that."""
        is_averaged = self._own.hyper.average_share > 0
        params = self._fetch(lambda carry: carry.average if is_averaged else self.algorithm.policy_params(carry.state))
        return [select(params, member) for member in range(self.size)]

    def snapshot(self) -> dict[str, np.ndarray]:
        """All that `restore` needs. It does not depend on the devices or the waves."""
        leaves = jax.tree.leaves_with_path(self._fetch(lambda carry: carry))
        arrays = {_stored_name(path): leaf for path, leaf in leaves}
        return arrays | {"steps": np.array([self.step, self.row_start], np.int32)}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        carry = jax.tree.map_with_path(lambda path, _: snapshot[_stored_name(path)], self._carries[0])
        self._carries = [self._place(select(carry, members), BY_MEMBER) for members in self._waves]
        self.step, self.row_start = snapshot["steps"].tolist()

    def _lay_out(self, most_per_device: int) -> None:
        """Equal waves. Copies of the last member fill the last one."""
        count = math.ceil(self.size / (most_per_device * self._mesh.size))
        width = math.ceil(self.size / (count * self._mesh.size)) * self._mesh.size
        self._waves = np.minimum(np.arange(count * width), self.size - 1).reshape(count, width)
        self._owns = [self._place(select(self._own, members), BY_MEMBER) for members in self._waves]
        self._block_length = max(SHORTEST_BLOCK, SHORT_BLOCK * self._mesh.size // self._waves.size)
        self._block_length = self._block_length if self._streams else LONG_BLOCK
        self._programs: dict[int | None, Any] = {}

    def _memory_excess(self, length: int) -> float:
        if math.isinf(memory := backend.device_memory()):
            return 0
        return self._program(length).memory_analysis().temp_size_in_bytes / (TEMPORARIES_SHARE * memory)

    def _program(self, length: int) -> Any:
        """Compiled from shapes alone, so a wave that is too large takes no memory."""
        fixed = None if self._style.traces_length else length
        if fixed not in self._programs:
            own, example = self._owns[0], self._place(example_batch(self.buffer), SHARED)
            carry = self._abstract(loop.init_program(self.algorithm, self._mesh).eval_shape(own, example))
            if self._streams:
                leading = len(own.seed), fixed or self._block_length, self.batch_size
                own = own._replace(batches=self._abstract(self.buffer.take([0]), leading))
            program = loop.block_program(self.algorithm, self._mesh, self.batch_size, fixed)
            self._programs[fixed] = program.lower(carry, own, self._shared, self._block(0, length)).compile()
        return self._programs[fixed]

    def _block(self, start: int, length: int) -> Block:
        traced = np.int32(length) if self._style.traces_length else None
        return Block(np.int32(start), traced, np.bool_(start == self.row_start))

    def _draw(self, wave: int, start: int, length: int) -> jax.Array | None:
        if not self._streams:
            return None
        steps = start + np.arange(self._block_length if self._style.traces_length else length, dtype=np.int32)
        return loop.draw_rows(self.buffer.odds, self._own.seed[self._waves[wave]], steps, self.batch_size)

    def _place(self, tree: Any, spec: PartitionSpec) -> Any:
        sharding = NamedSharding(self._mesh, spec)
        return jax.tree.map(lambda leaf: jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__), tree)

    def _abstract(self, tree: Any, leading: tuple[int, ...] = ()) -> Any:
        """Shapes sharded by member. `leading` replaces each first axis."""
        shape = functools.partial(jax.ShapeDtypeStruct, sharding=NamedSharding(self._mesh, BY_MEMBER))
        return jax.tree.map(lambda leaf: shape((leading or leaf.shape[:1]) + leaf.shape[1:], leaf.dtype), tree)

    def _fetch(self, part: Callable[[Carry], Any]) -> Any:
        """A copy on every process's host, [members, ...]."""
        waves = [processes.to_host(part(carry)) for carry in self._carries]
        return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: self.size], *waves)


def example_batch(buffer: ReplayBuffer) -> Batch:
    return jax.tree.map(np.asarray, to_batch(buffer.take([0]), buffer.scaling, discount=1.0))


def state_bytes(algorithm: Algorithm, hyper: Hyper, example: Batch) -> int:
    """Of one member."""
    return _bytes(jax.eval_shape(algorithm.init, jax.random.key(0), example, hyper))


def _stored_name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")


def select(tree: Any, members: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[members], tree)


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
