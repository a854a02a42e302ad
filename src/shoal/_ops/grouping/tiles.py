"""What the algorithms for `TILED` share on both back ends."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple, Self

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType
from shoal._core.primitive import PRIMITIVES
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.grouping.op import GROUP, Group
from shoal._ops.grouping.tiled import TILED, Tiled
from shoal._runtime.symbols import sym_min


class Slice(NamedTuple):
    """One slice of an operand, as a matrix of `length` rows and `width` columns."""

    length: int
    width: int
    dtype: DType

    @property
    def nbytes(self) -> int:
        return self.length * self.width * self.dtype.size


class Tiling(NamedTuple):
    slices: Sequence[Any]  # a `Slice` of each input and output, or None if all slices share it
    num_inputs: int
    num_slices: int
    tile_slices: int = 1

    @classmethod
    def of(cls, tiled: Tiled, specs: Sequence[Spec | None]) -> Self:
        outer, outputs = tiled.outer_shape(specs[0]), TILED.infer(tiled, *specs)

        def slice_of(spec: Any, leading_axes: int) -> Slice | None:
            if not leading_axes:
                return None
            own = spec.shape[len(outer) :]
            return Slice(prod(own[:leading_axes]), prod(own[leading_axes:]), spec.dtype)

        leading = *tiled.leading, *[tiled.output_leading] * len(outputs)
        return cls(list(map(slice_of, (*specs, *outputs), leading)), len(specs), prod(outer))

    @property
    def slice_bytes(self) -> int:
        return sum(each.nbytes for each in self.slices if each)

    @property
    def num_tiles(self) -> int:
        return ceil_div(self.num_slices, self.tile_slices)


class Sort(NamedTuple):
    algorithm: Algorithm
    output: Spec


class TileAlgorithm(Algorithm):
    """Runs `algorithm` on each tile. A tile of one slice is used where it lies, without a copy.

    All tiles have one size, so the last may start inside the one before it. The workspace starts
    with what `sort` needs to group the ids for all the tiles, if there is one.
    """

    def __init__(self, tiling: Tiling, algorithm: Algorithm, sort: Sort | None = None) -> None:
        self._tiling, self._algorithm, self._sort = tiling, algorithm, sort
        self.name, self.accumulator = f"tiled_{algorithm.name}", algorithm.accumulator
        self.deterministic, self._copies = algorithm.deterministic, tiling.tile_slices > 1
        self.sorts_ids = algorithm.sorts_ids
        scratch, self._arena = Arena(), Arena()
        scratch.take(algorithm.workspace_bytes)
        self._tiles = [
            scratch.take(tiling.tile_slices * each.nbytes) if each and self._copies else 0
            for each in tiling.slices
        ]
        self._scratch_bytes = scratch.size
        if sort:
            self._arena.take(sort.algorithm.workspace_bytes)
            self._grouped = self._arena.take(sort.output.nbytes)
        self.workspace_bytes = self._arena.size

    @classmethod
    def candidates(
        cls, props: DeviceProps, tiled: Tiled, given: Sequence[Spec | None], tiling: Tiling
    ) -> Iterator[Self]:
        specs = tiled.specs(given, (tiling.tile_slices,))
        for algorithm in PRIMITIVES[tiled.primitive].candidates(props, tiled.params, specs):
            yield cls(tiling, algorithm)

    @classmethod
    def grouped_candidates(
        cls, props: DeviceProps, tiled: Tiled, given: Sequence[Spec | None], tiling: Tiling
    ) -> Iterator[Self]:
        """Yield the algorithms that first sort the ids, which must not be offsets or grouped."""
        group, (data, ids, *others) = Group(tiled.params.num_segments), given
        (sorter,) = GROUP.candidates(props, group, [ids])
        sort = Sort(sorter, *GROUP.infer(group, ids))
        tiled = tiled._replace(params=tiled.params._replace(order="grouped"))
        for each in cls.candidates(props, tiled, [data, sort.output, *others], tiling):
            yield cls(tiling, each._algorithm, sort)

    @abstractmethod
    def _run_tiles(self, queue: Any, workspace: int, operands: Sequence[int]) -> None: ...

    @abstractmethod
    def _load(self, queue: Any, each: Slice, slices: int, tile: int) -> None:
        """Copy consecutive slices to a tile."""

    @abstractmethod
    def _store(self, queue: Any, each: Slice, tile: int, slices: int, done: int) -> None:
        """Copy a tile to consecutive slices. An earlier tile writes the first `done` of them."""

    def check(self, queue: Any, *operands: int) -> None:
        self._algorithm.check(queue, *operands)

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        if self._sort:
            grouped = workspace + self._grouped
            self._sort.algorithm.run(queue, workspace, operands[1], grouped)
            operands = operands[0], grouped, *operands[2:]
        self._run_tiles(queue, workspace, operands)

    def _run_tile(self, queue: Any, scratch: int, operands: Sequence[int], number: int) -> None:
        slices, num_inputs, num_slices, size = self._tiling
        first = sym_min(number * size, num_slices - size)
        places = [x + first * y.nbytes if y else x for x, y in zip(operands, slices, strict=True)]
        if not self._copies:
            return self._algorithm.run(queue, scratch, *places)
        tiles = [
            scratch + at if y else x for x, y, at in zip(operands, slices, self._tiles, strict=True)
        ]
        copied = [(at, each) for at, each in enumerate(slices) if each and each.nbytes]
        for at, each in copied:
            if at < num_inputs:
                self._load(queue, each, places[at], tiles[at])
        self._algorithm.run(queue, scratch, *tiles)
        for at, each in copied:
            if at >= num_inputs:
                self._store(queue, each, tiles[at], places[at], number * size - first)
