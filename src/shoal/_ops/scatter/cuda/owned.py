"""Launches `owned.cuh`."""

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, opmath_dtype
from shoal._core.sizes import round_up
from shoal._ops.scatter.cuda import tuning
from shoal._ops.scatter.cuda.lines import Lines, module
from shoal._ops.scatter.op import Scatter, drop_axis
from shoal._ops.segment.cuda.layout import wrapping_dtype
from shoal._ops.segment.cuda.privatization import Privatization
from shoal._ops.segment.cuda.problem import FusedLoad
from shoal._runtime.cuda.queue import Kernel, Queue

_MODULE = module("owned.cuh")
_MOST_FACTORS = 2**23  # the exponents of this many float32s add up to less than 2^31


class OwnedScatter(Algorithm):
    """It can run only if it is `suitable`."""

    name = "owned_lines"

    def __init__(
        self, props: DeviceProps, params: Scatter, table: Spec, index: Spec, updates: Spec
    ) -> None:
        (axis, op, include_self), value = params, wrapping_dtype(table.dtype, params.op)
        wide, counted = opmath_dtype(value), op == "mean" or not include_self
        self.deterministic = not value.is_float
        self.accumulator = FusedLoad(updates).accumulator
        self.copies_input = drop_axis(index.shape, axis) == drop_axis(table.shape, axis)

        listed, totals = updates._replace(dtype=value), table._replace(dtype=wide)
        # A float32 sum keeps its rounding error beside it, and a product its exponent.
        cell_bytes = 8 if wide.is_float and op not in ("max", "min") else wide.size
        lines = Lines(axis, index, listed, totals, cell_bytes + 4 * counted, owned=True)
        cells = lines.extent * lines.block_lines
        size = round_up(cells, 2) * (cell_bytes + lines.index.size * counted)
        kernel = Kernel(_MODULE, "combine_lines", lines.settings(op=op))
        slots = Privatization(lines.length, lines.extent, size)
        self._launch = lines.launch(kernel, slots, include_self=include_self)

        # Where it saves only a copy, the table must be large or the whole job small.
        quick = op == "sum" and cell_bytes == 4
        most = tuning.OWNED_SUMMANDS_PER_PLACE if quick else tuning.OWNED_UPDATES_PER_PLACE
        sizable = lines.length <= most * lines.extent
        saves = (
            counted or cell_bytes > value.size or sizable or updates.nbytes <= tuning.OWNED_BYTES
        )
        busy = lines.tiles >= props.multiprocessors
        brief = (lines.length + lines.extent) * lines.block_lines <= tuning.OWNED_BRIEF_ELEMENTS
        whole = lines.slots(props).rows >= lines.length
        dense = lines.extent <= tuning.OWNED_PLACES_PER_UPDATE * lines.length
        fits = 0 < size <= props.shared_bytes
        if op == "prod" and wide.is_float:
            fits &= wide is FLOAT32 and lines.length <= _MOST_FACTORS
        self.suitable = fits and dense and saves and (busy or brief or whole)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        table, index, updates, output = operands
        args = {"table": table, "index": index, "listed": updates, "spare": output}
        queue.launch(self._launch, workspace, args)
