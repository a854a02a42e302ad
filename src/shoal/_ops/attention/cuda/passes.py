"""The host's side of `spans.cuh`: the settings and the launches of one walk over the edges."""

from typing import Any, Literal

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import counter_dtype, opmath_dtype
from shoal._core.sizes import Arena, ceil_div, next_power_of_2, prev_power_of_2, round_up
from shoal._ops.attention.cuda import tuning
from shoal._ops.attention.op import Attend, AttendVjp, Operands, Sizes
from shoal._runtime.cuda.module import WARP, Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch, Queue
from shoal._runtime.symbols import gcd, sym_max, sym_min

_FORWARD, _BACKWARD = Module(__file__, "forward.cuh"), Module(__file__, "backward.cuh")
_REGISTERS_PER_MULTIPROCESSOR = 2**16

Kind = Literal["forward", "by_target", "by_source"]


def _head_layout(sizes: Sizes, element_bytes: int, is_additive: bool) -> dict[str, Any]:
    """Return the settings of `heads.cuh`, which all passes share so that their scores agree."""
    dims = {"key": int(sizes.key_dim), "value": int(sizes.value_dim)}
    widths = {name: gcd(dim, tuning.VECTOR_BYTES // element_bytes) for name, dim in dims.items()}
    lanes = min(next_power_of_2(ceil_div(max(dims.values()), tuning.LANE_CHANNELS)), WARP)
    layout: dict[str, Any] = {"lanes": lanes, "padded": False}
    for name, dim in dims.items():
        vectors = max(ceil_div(dim, lanes * widths[name]), 1)
        layout |= {f"{name}_width": widths[name], f"{name}_vectors": vectors}
        if name == "value" or not is_additive:
            layout["padded"] |= vectors * lanes * widths[name] != dim
    return layout


def _settings(kind: Kind, params: Attend | AttendVjp, operands: Operands, sizes: Sizes) -> Settings:
    value, wide = operands.query.dtype, opmath_dtype(operands.query.dtype)
    layout = _head_layout(sizes, value.size, params.score == "additive")
    keys, values = (layout[f"{x}_width"] * layout[f"{x}_vectors"] for x in ("key", "value"))
    own_values = values if operands.value else 0

    # The bytes that a lane holds of each end of an edge, and of a partial result.
    source = (keys + own_values) * value.size
    target = keys * value.size + (0 if kind == "forward" else values * value.size + 3 * wide.size)
    own, far = (source, target) if kind == "by_source" else (target, source)
    widened = own + far if value is not wide else 0  # the two ends of the current edge
    sums = {"forward": values + 2, "by_target": keys, "by_source": keys + own_values}[kind]
    carry = round_up(sums * wide.size, tuning.VECTOR_BYTES)
    vector = keys * wide.size * (2 if kind == "by_target" else 1) if operands.vector else 0
    batch = min(prev_power_of_2(max(tuning.BATCH_BYTES // far, 1)), tuning.BATCH_EDGES)
    registers = (own + batch * far + widened + carry + vector) // 4 + tuning.OTHER_REGISTERS
    resident = min(_REGISTERS_PER_MULTIPROCESSOR // registers, tuning.MAX_RESIDENT_THREADS)

    ends = operands.ids.dtype, (operands.row_indices or operands.ids).dtype
    # The kernels count the vectors of an array of nodes, and the elements of a row or of the bias.
    nodes, head = sym_max(sizes.targets, sizes.sources), layout["lanes"] * max(keys, values)
    vectors = layout["lanes"] * max(layout["key_vectors"], layout["value_vectors"])
    edge_terms = sizes.edges * (sizes.heads if operands.bias or operands.keep else 1)
    return Settings(
        threads=tuning.THREADS,
        value=value,
        bias=operands.bias.dtype if operands.bias else value,
        id=ends[kind == "by_source"],
        neighbor=ends[kind != "by_source"],
        index=counter_dtype(edge_terms, sizes.heads * sym_max(nodes * vectors, head)),
        additive=params.score == "additive",
        by_source=kind == "by_source",
        shares_values=not operands.value,
        has_bias=bool(operands.bias),
        has_vector=bool(operands.vector),
        has_keep=bool(operands.keep),
        batch_edges=batch,
        batch_carries=tuning.BATCH_CARRIES if carry <= tuning.BATCHED_CARRY_BYTES else 1,
        merged_spans=tuning.MERGED_SPANS,
        carry_bytes=carry,
        resident_blocks=max(resident // tuning.THREADS, 1),
        **layout,
    )


class Walk:
    """One pass over the edges. Its carries start at `offset` in the workspace, and end at `end`."""

    def __init__(
        self,
        props: DeviceProps,
        kind: Kind,
        params: Attend | AttendVjp,
        operands: Operands,
        offset: int = 0,
    ) -> None:
        sizes = Sizes.of(params.score, *operands[:4])
        self.settings = settings = _settings(kind, params, operands, sizes)
        self._module = _FORWARD if kind == "forward" else _BACKWARD
        self._ends = [("ids", operands.ids), ("row_indices", operands.row_indices)]
        counts = [sizes.targets, sizes.sources]
        if kind == "by_source":
            self._ends.reverse()
            counts.reverse()
        self.scalars = {
            **{name: getattr(params, name) for name in ("scale", "slope", "keep_scale")},
            **{name: getattr(sizes, name) for name in ("heads", "key_dim", "value_dim")},
            **{"num_edges": sizes.edges, "num_segments": counts[0], "num_neighbors": counts[1]},
        }
        chunks = ceil_div(sizes.heads, max(tuning.GROUP_THREADS // settings.lanes, 1))
        chunk_heads = ceil_div(sizes.heads, chunks)
        groups = settings.threads // (chunk_heads * settings.lanes)
        resident = props.multiprocessors * settings.resident_blocks
        spans = sym_max(tuning.WAVES * resident // chunks, 1) * groups
        shortest, longest = tuning.SPAN_EDGES
        span_edges = sym_min(sym_max(ceil_div(sizes.edges, spans), shortest), longest)
        span_edges = round_up(span_edges, settings.batch_edges)
        room = tuning.STAGED_EDGES // groups // settings.batch_edges * settings.batch_edges
        staged = sym_min(room, span_edges)
        index_bytes = dict(iter(settings))["index"].size  # `settings.index` is a method of tuples.
        staged_bytes = (3 if operands.bias or operands.keep else 2) * index_bytes
        slots = 3 if kind == "by_target" and operands.vector else 2
        carry_bytes = slots * sizes.heads * settings.lanes * settings.carry_bytes  # of one span
        arena, offsets = Arena(), {"carries_out": offset}

        def launch(name: str, team_edges: int, fills: int = 0, shared_bytes: int = 0) -> Launch:
            """Return the next launch, each of whose groups takes `team_edges` edges."""
            tiles = ceil_div(sizes.edges, team_edges * groups)
            # A block's last spans may lie past the edges, and still write a total.
            size = (ceil_div(sizes.edges, span_edges) + groups) * carry_bytes
            offsets.update(carries_in=offsets["carries_out"], carries_out=offset + arena.take(size))
            grid = {"chunk_heads": chunk_heads, "groups": groups, "tiles": tiles}
            grid |= {
                "tile_blocks": tiles * chunks,
                "span_edges": span_edges,
                "staged_edges": staged,
            }
            blocks = tiles * chunks + fills
            return Launch(self.kernel(name), blocks, self.scalars | grid, offsets, shared_bytes)

        # Without gather indices every source has an edge.
        fills = ceil_div(counts[0], settings.threads) if self._ends[0][1] else 0
        shared_bytes = groups * (staged + 1) * staged_bytes
        self.launches = [launch("reduce_edges", span_edges, fills, shared_bytes)]
        while span_edges < sizes.edges:
            span_edges *= tuning.MERGED_SPANS
            self.launches.append(launch("merge_carries", span_edges // tuning.MERGED_SPANS))
        self.end = offset + arena.size

    def kernel(self, name: str) -> Kernel:
        return Kernel(self._module, name, self.settings)

    def run(self, queue: Queue, workspace: int, operands: dict[str, int]) -> None:
        """Launch the kernels. `operands` has `ids`, `row_indices` and fields of `Args`."""
        (own, spec), (far, _), args = *self._ends, dict(operands)
        args["segments"], args["neighbors"] = args.pop(own), args.pop(far)
        if spec and len(spec.shape) == 2:
            part = spec.nbytes // 3
            args["segments"], args["order"] = args["segments"] + part, args["segments"] + 2 * part
        for launch in self.launches:
            queue.launch(launch, workspace, args)
