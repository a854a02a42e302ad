"""The plans that scatter and gather. Their operands may have any strides."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from shoal._core.arrays import Array, Spec, noncontiguous_strides
from shoal._core.dtypes import INT32, DType
from shoal._core.primitive import Call
from shoal._core.sizes import as_axis
from shoal._ops.scatter.op import GATHER, SCATTER, Gather, Scatter, move_axis
from shoal._ops.segment.op import check_same_dtype
from shoal._plans.descriptor import Axis, CheckedDescriptor, Shape
from shoal._plans.plan import Args, Descriptor, Layout, Plan


class _AlongAxis(Plan[Descriptor, Args]):
    """`_listed` is the operand in the shape of `index`, and `_table` the one that is indexed."""

    _category = "indexing"
    _ids = "index"
    _strided = True
    _listed: str
    _table: str

    def _sizes(self) -> tuple[Shape, int, int]:
        """The shape of `index`, the axis counted from the end, and the table's size on it."""
        shape, axis, extent, _ = vars(self._descriptor).values()
        return shape, axis % len(shape) - len(shape), extent

    def _inputs(self, element: DType, index: DType) -> Mapping[str, Spec]:
        shape, axis, extent = self._sizes()
        table = Spec((*shape[:axis], extent, *shape[axis:][1:]), element)
        return {self._listed: Spec(shape, element), "index": Spec(shape, index), self._table: table}

    def _layouts(self) -> Iterator[Layout]:
        """Gaps between the elements, with a full index or a broadcast one; and whole rows."""
        specs, (shape, axis, _) = self._inputs(self._element, INT32), self._sizes()
        gaps = {name: [2 * step for step in spec.full_strides] for name, spec in specs.items()}
        ids = [int(at == axis) for at in range(-len(shape), 0)]
        rows = {
            name: move_axis(
                Spec(move_axis(spec, axis, 0).shape, spec.dtype), -len(shape), axis
            ).full_strides
            for name, spec in specs.items()
        }
        for steps in (
            gaps,
            gaps | {"index": [2 * step for step in ids]},
            rows | {"index": ids},
        ):
            strides = {
                name: noncontiguous_strides(specs[name].shape, steps[name]) for name in specs
            }
            yield tuple((name, each) for name, each in strides.items() if each)


@dataclass(frozen=True)
class ScatterAddDescriptor(CheckedDescriptor):
    """Updates of `upd_shape`, added along `scatter_dim` to an array of `out_dim_size` on it."""

    upd_shape: Shape
    scatter_dim: Axis
    out_dim_size: int
    element: Any = "float32"

    def _check(self) -> None:
        as_axis(self.scatter_dim, self.upd_shape, "scatter_dim")


@dataclass(frozen=True, eq=False, kw_only=True)
class ScatterAddArgs:
    """Reads `updates` and `index`, which have one shape. Adds to what `out` holds."""

    updates: Array
    index: Array
    out: Array


class ScatterAddPlan(_AlongAxis[ScatterAddDescriptor, ScatterAddArgs]):
    """`shoal.scatter_add`, in place.

    Its workspace serves any strides, and its `sku` names the kernels for C-contiguous operands. If
    the index is always broadcast along rows, `UnsortedSegmentSumPlan` may need far less.
    """

    _listed, _table = "updates", "out"

    def _program(self, call: Call, **inputs: Any) -> Mapping[str, Any]:
        out, params = inputs["out"], Scatter(self._sizes()[1])
        check_same_dtype(out.spec, "sum", "element")
        return {"out": call(SCATTER, params, out, inputs["index"], inputs["updates"])[0]}


@dataclass(frozen=True)
class GatherDescriptor(CheckedDescriptor):
    """Elements of `out_shape`, read along `gather_dim` from an array of `src_dim_size` on it."""

    out_shape: Shape
    gather_dim: Axis
    src_dim_size: int
    element: Any = "float32"

    def _check(self) -> None:
        as_axis(self.gather_dim, self.out_shape, "gather_dim")


@dataclass(frozen=True, eq=False, kw_only=True)
class GatherArgs:
    """Reads `src` and `index`. Writes `out`, in the shape of `index`."""

    src: Array
    index: Array
    out: Array


class GatherPlan(_AlongAxis[GatherDescriptor, GatherArgs]):
    """`shoal.gather`."""

    _listed, _table = "out", "src"

    def _program(self, call: Call, **inputs: Any) -> Mapping[str, Any]:
        params = Gather(self._sizes()[1], inputs["out"].spec.strides)
        return {"out": call(GATHER, params, inputs["src"], inputs["index"])[0]}
