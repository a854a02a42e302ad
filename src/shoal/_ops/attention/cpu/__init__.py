"""The CPU algorithms for attention, its gradients and its dropout mask.

Each step is a small kernel that the others call through its address, so that dtypes, scores and
head sizes add to the number of variants and do not multiply it.
"""

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT64, INT64, UINT8, opmath_dtype
from shoal._core.sizes import Arena
from shoal._ops.attention import op
from shoal._ops.attention.cpu.arguments import MAX_TILE_HEADS, Arguments, Carries, Layout
from shoal._ops.attention.cpu.kernels import channels, dropout, passes, walk
from shoal._ops.attention.cpu.walks import End, Results, Walk
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.symbols import gcd, sym_max

# The memory traffic that takes as long as the softmax of one edge and tile, and as one random draw.
TILE_BYTES = 128
DRAW_BYTES = 16


class Attention(Algorithm):
    """What the forward and the backward pass share."""

    def __init__(self, params: op.Attend | op.AttendVjp, *specs: Spec) -> None:
        query, key, value, ids, row_indices, bias, *_ = specs
        self._sizes = sizes = op.Sizes.of(params.score, query, key, value, ids)
        self._dtype, self.accumulator = query.dtype, opmath_dtype(query.dtype)
        self._bias = (bias or query).dtype
        self._targets, self._sources = End(ids, sizes.targets), End(row_indices, sizes.sources)
        self._tile_heads = tile_heads = int(gcd(sizes.heads, MAX_TILE_HEADS))
        self._keys = Layout.of(query.dtype, tile_heads, sizes.key_dim)
        self._values = Layout.of(query.dtype, tile_heads, sizes.value_dim)
        self._score_keys = Kernel(channels.score_edges, query.dtype, params.score, self._keys)
        self._sum_values = Kernel(channels.sum_runs, query.dtype, "dot", self._values, False)
        self._shares_values = value is None
        self._scalars = {name: getattr(params, name) for name in ("scale", "slope", "keep_scale")}
        self._scalars |= {name: getattr(sizes, name) for name in ("heads", "key_dim", "value_dim")}

    def _traffic(self, nodes: int, dim: int) -> int:
        """Estimate the cost of a walk that reads `dim` channels for each head, edge and node."""
        row = self._sizes.heads * (dim * self._dtype.size + TILE_BYTES // self._tile_heads)
        return (self._sizes.edges + nodes) * row

    def _arguments(self, arrays: dict[str, int]) -> tuple[tuple[int, int], Arguments]:
        """Return the addresses of the targets and the sources, and the other arguments."""
        ends = arrays.pop("ids"), arrays.pop("row_indices")
        arrays["value"] = arrays["key" if self._shares_values else "value"]
        return ends, Arguments(**arrays, **self._scalars)


@op.ATTEND.register("cpu")
class SoftmaxBlocks(Attention):
    name = "softmax_blocks"

    def __init__(self, props: DeviceProps, params: op.Attend, *specs: Spec) -> None:
        super().__init__(params, *specs)
        sizes, arena = self._sizes, Arena()
        step = Kernel(passes.attend, self._dtype, self._bias, self._tile_heads)
        results = Results(self._dtype, sizes.heads, (sizes.value_dim, 2), is_softmax=True)
        self._walk = Walk(step, sizes.edges, self._targets, self._sources, results, arena)
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        names, sizes = (*op.Operands._fields, "output", "statistics"), self._sizes
        ends, args = self._arguments(dict(zip(names, operands, strict=False)))
        args = args._replace(
            score_keys=queue.address(self._score_keys), sum_values=queue.address(self._sum_values)
        )
        traffic = self._traffic(sizes.targets, sizes.key_dim + sizes.value_dim)
        self._walk.run(queue, workspace, traffic, ends, (args.output, args.statistics), args)


@op.ATTEND_VJP.register("cpu")
class SourcesThenTargets(Attention):
    name = "sources_then_targets"

    def __init__(self, props: DeviceProps, params: op.AttendVjp, _: Spec, *specs: Spec) -> None:
        super().__init__(params, *specs)
        sizes, dtype, arena = self._sizes, self._dtype, Arena()
        self._has_vector, self._wants_bias = params.score == "gatv2", params.wants_bias
        self._gradients = params.output_names(op.Operands(*specs[:-2]))
        self._means = arena.take(sizes.targets * sizes.heads * self.accumulator.size)
        self._score_gradients = arena.take(sizes.edges * sizes.heads * self.accumulator.size)

        step = Kernel(passes.differentiate_sources, dtype, self._bias, self._tile_heads)
        dims = sizes.key_dim, 0 if self._shares_values else sizes.value_dim
        results = Results(dtype, sizes.heads, dims)
        self._by_source = Walk(step, sizes.edges, self._sources, self._targets, results, arena)
        step = Kernel(passes.differentiate_targets, dtype, self._tile_heads)
        results = Results(dtype, sizes.heads, (sizes.key_dim, 0))
        self._by_target = Walk(step, sizes.edges, self._targets, self._sources, results, arena)

        self._find_means = Kernel(passes.find_means, dtype)
        self._dot_values = Kernel(channels.score_edges, dtype, "dot", self._values)
        self._sum_keys, self._sum_queries = (
            Kernel(channels.sum_runs, dtype, params.score, self._keys, adds_values)
            for adds_values in (self._shares_values, False)
        )

        # Each chunk's share of the attention vector's gradient is a carry of the segment 0.
        self._shares = sym_max(sym_max(self._by_source.chunks, self._by_target.chunks), 1)
        shares = self._shares * self._has_vector
        self._vector_gradients = arena.take(shares * sizes.heads * sizes.key_dim * FLOAT64.size)
        self._owners = arena.take(shares * INT64.size)
        self._add_shares = Kernel(walk.merge_carries, self.accumulator, False)
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        names = "cotangent", *op.Operands._fields, "output", "statistics", *self._gradients
        arrays, sizes = dict(zip(names, operands, strict=True)), self._sizes
        vector_gradient = arrays.pop("vector_gradient", 0)
        ends, args = self._arguments(arrays)
        args = args._replace(
            means=workspace + self._means,
            score_gradients=workspace + self._score_gradients,
            vector_gradients=workspace + self._vector_gradients,
            score_keys=queue.address(self._score_keys),
            dot_values=queue.address(self._dot_values),
            sum_keys=queue.address(self._sum_keys),
            sum_values=0 if self._shares_values else queue.address(self._sum_values),
        )
        if self._has_vector:
            queue.clear(args.vector_gradients, self.workspace_bytes - self._vector_gradients)
        traffic = 2 * sizes.targets * sizes.heads * sizes.value_dim * self._dtype.size
        queue.parallel(self._find_means, sizes.targets, traffic, *args)

        traffic = self._traffic(sizes.sources, 2 * (sizes.key_dim + sizes.value_dim))
        results = args.key_gradient, args.value_gradient
        zeroed = args.bias_gradient, sizes.heads * self._bias.size * self._wants_bias
        self._by_source.run(queue, workspace, traffic, ends[::-1], results, args, zeroed)

        args = args._replace(sum_keys=queue.address(self._sum_queries))
        traffic = self._traffic(sizes.targets, sizes.key_dim)
        self._by_target.run(queue, workspace, traffic, ends, (args.query_gradient, 0), args)
        if self._has_vector:
            arrays_of_shares = args.vector_gradients, workspace + self._owners, vector_gradient, 0
            carries = Carries(*arrays_of_shares, sizes.heads, sizes.key_dim, 0)
            queue.call(self._add_shares, 0, self._shares, 1, *carries)


@op.DROPOUT_MASK.register("cpu")
class DrawMask(Algorithm):
    name, accumulator = "split_mix", UINT8

    def __init__(
        self, props: DeviceProps, params: op.DropoutMask, ids: Spec, seeds: Spec | None
    ) -> None:
        self._params, self._sizes = params, params.sizes(ids, seeds)
        self._has_seeds = seeds is not None
        self._kernel = Kernel(dropout.draw_mask, seeds.dtype if seeds else INT64)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        (_, seeds, keep), (masks, length, num_seeds), params = operands, self._sizes, self._params
        given = (seeds, num_seeds) if self._has_seeds else (queue.program.words([params.seed]), 1)
        count, rest = masks * length, (length, params.threshold, keep)
        queue.parallel(self._kernel, count, DRAW_BYTES * count, *given, *rest)
