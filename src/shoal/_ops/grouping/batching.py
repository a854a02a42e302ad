"""Folds a `vmap` over segment ids into one call, on the rows and the segments of all the items.

Item `b` of B has N rows and S segments. Its rows become those from `b * N` on, and its segments
those from `b * stride` on. A primitive declares only the `Role` of each operand, in a `Folding`.

With unsorted ids, the stride is S and a skipped row gets the id -1. That id would break the order
of the other forms. So their stride is S + 1, and a *spare* segment after each item's own takes the
skipped rows. Its inputs are zeros, and its outputs are dropped. So that the rows in it give no
result and get no gradient, their gather indices become -1, or else the rows are masked.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.dtypes import INT32, INT64, UINT64, DType, counter_dtype
from shoal._core.primitive import PRIMITIVES, Batch, Caller, Primitive, PrimitiveCall
from shoal._ops.grouping.op import EXPAND_OFFSETS, GROUP, ExpandOffsets, Group, Order
from shoal._ops.grouping.tiled import TILED, TILED_CONSTANT, Tiled, swapped
from shoal._ops.indexing.op import CHECK_BOUNDS, CheckBounds
from shoal._ops.linear import cast_to, column, dtype_of, merge_items
from shoal._ops.sort.op import SORT, Sort


def clamped(call: Caller, indices: Array, low: int, high: int, dtype: DType) -> Array:
    """Clamp integers of any dtype without wrapping, and cast them to `dtype`."""
    given = dtype_of(indices)
    wide = cast_to(call, indices, dtype if given is INT32 or given.size < INT32.size else INT64)
    if given is UINT64:
        wide = call.xp.where(wide < 0, high, wide)
    return cast_to(call, call.xp.clip(wide, low, high), dtype)


def checked_offsets(call: Caller, offsets: Array, num_rows: int) -> Array:
    """Clamp each item's offsets, and refuse a decrease while they still have their own values."""
    offsets = clamped(call, offsets, 0, num_rows, counter_dtype(num_rows))
    return call(CHECK_BOUNDS, CheckBounds("offsets", num_rows + 1, True), offsets)[0]


def item_outputs(primitive: Primitive, params: Any, batch: Batch) -> tuple[Spec, ...]:
    """Return the specs of one item's outputs. An invalid problem raises, with that item's sizes."""
    specs = [
        x if x is None else Spec(tuple(x.shape[is_mapped:]), dtype_of(x))
        for x, is_mapped in zip(batch.inputs, batch.is_mapped, strict=True)
    ]
    return primitive.infer(params, *specs)


class Items:
    """The layout of a folded batch. Its methods convert arrays with the items on axis 0."""

    def __init__(
        self, call: Caller, order: Order, ids: Array, num_rows: int, num_segments: int, spares: bool
    ) -> None:
        self.call, self.order, self.size = call, order, ids.shape[0]
        self.num_rows, self.num_segments, self.has_spares = num_rows, num_segments, spares
        self.stride = num_segments + 1 if spares else num_segments
        self.all_rows, self.all_segments = self.size * num_rows, self.size * self.stride
        self.index = counter_dtype(self.all_rows, self.all_segments)
        if order == "offsets":
            self._ids = cast_to(call, checked_offsets(call, ids, num_rows), self.index)
        else:
            self._grouped, ids = ids, ids[:, 0] if order == "grouped" else ids
            self._ids = clamped(call, ids, -1, num_segments, self.index)

    def _range(self, size: int, dtype: DType) -> Array:
        return cast_to(self.call, self.call.arange(size, self._ids), dtype)

    def _starts(self, step: int, like: Array) -> Array:
        """Return the multiples of `step` at which the items start, to broadcast against `like`."""
        return column(self._range(self.size, dtype_of(like)) * step, like.ndim)

    @functools.cached_property
    def kept(self) -> Array:
        """Whether each row belongs to one of its item's segments."""
        if self.order != "offsets":
            return (self._ids >= 0) & (self._ids < self.num_segments)
        rows = self._range(self.num_rows, self.index)
        return (rows >= self._ids[:, :1]) & (rows < self._ids[:, -1:])

    def ids(self) -> Array:
        xp, ids, spare = self.call.xp, self._ids, self.num_segments
        if self.order == "offsets":
            end = self.call.zeros((1,), ids) + self.all_rows
            return xp.concatenate([merge_items(ids + self._starts(self.num_rows, ids)), end])
        starts = self._starts(self.stride, ids)
        if not self.has_spares:
            return merge_items(xp.where(self.kept, ids + starts, -1))
        # Negative ids that lead a sorted item stay in order by joining the spare before it.
        trails = ids < 0
        trails = trails & (ids[:, :1] >= 0) if self.order == "sorted" else trails
        ids = merge_items(xp.where(trails, spare, ids) + starts)
        if self.order != "grouped":
            return ids
        ascending, order = (cast_to(self.call, self._grouped[:, at], self.index) for at in (1, 2))
        shifted = ascending + starts, order + self._starts(self.num_rows, order)
        return xp.stack([ids, *map(merge_items, shifted)])

    def gather_indices(self, indices: Array, length: int, is_shared: bool) -> Array:
        """Fold indices into tables of `length` rows, or into one that all the items share."""
        xp, dtype = self.call.xp, counter_dtype(length, self.size * length)
        if indices is None:
            indices = xp.broadcast_to(self._range(length, dtype), (self.size, length))
        indices = indices[:, 0] if indices.ndim == 3 else indices  # Grouped ones lose their sort.
        indices = clamped(self.call, indices, -1, length, dtype)
        valid = (indices >= 0) & (indices < length)
        shifted = indices if is_shared else indices + self._starts(length, indices)
        return merge_items(xp.where(valid & self.kept if self.has_spares else valid, shifted, -1))

    def masked(self, rows: Array, fill: int | None = None) -> Array:
        """Return `rows`, with `fill` or else 0 in each one that is skipped."""
        kept, zero = column(self.kept, rows.ndim), self.call.zeros((), rows)
        return self.call.xp.where(kept, rows, zero if fill is None else zero + fill)

    def split_rows(self, rows: Array) -> Array:
        return rows.reshape(self.size, self.num_rows, *rows.shape[1:])

    def merge_segments(self, values: Array) -> Array:
        if self.has_spares:
            spares = self.call.zeros((self.size, 1, *values.shape[2:]), values)
            values = self.call.xp.concatenate([values, spares], 1)
        return merge_items(values)

    def split_segments(self, values: Array) -> Array:
        values = values.reshape(self.size, self.stride, *values.shape[1:])
        return values[:, : self.num_segments] if self.has_spares else values

    def merge_positions(self, positions: Array) -> Array:
        """Number rows through the batch. The position N, which names no row, becomes `B * N`."""
        positions = cast_to(self.call, positions, self.index)
        shifted = positions + self._starts(self.num_rows, positions) - self.all_rows
        # Counting from the end makes a spare's zeros name no row.
        shifted = self.call.xp.where(positions < self.num_rows, shifted, 0)
        return self.merge_segments(shifted) + self.all_rows

    def own_rows(self, positions: Array) -> Array:
        """Number rows within their item. Those that name no row become -1 or N."""
        shifted = positions - self._starts(self.num_rows, positions)
        return self.call.xp.clip(shifted, -1, self.num_rows)

    def own_segments(self, ids: Array) -> Array:
        return ids - self._starts(self.stride, ids)

    def folded(self, params: Any) -> Any:
        """Return the parameters of the folded call, from those of one item's."""
        changes: dict[str, Any] = {"num_rows": self.all_rows, "num_segments": self.all_segments}
        if getattr(params, "index_dtype", None) and self.index is INT64:
            changes["index_dtype"] = INT64
        return params._replace(**{name: x for name, x in changes.items() if name in params._fields})


class Role(NamedTuple):
    """How an input is folded, and how an output is split into items again.

    `leading` says what the first axis of one item's array counts. "sources" are the rows, unless
    there are gather indices.
    """

    leading: str
    fold: Callable[[Items, Array], Array] = lambda items, x: merge_items(x)
    unfold: Callable[[Items, Array], Array] = Items.split_rows

    def on_second_axis(self) -> "Role":
        """Return the role of an array that has one more axis in front."""

        def fold(items: Items, stack: Array) -> Array:
            return items.call.moveaxis(self.fold(items, items.call.moveaxis(stack, 1, 2)), 0, 1)

        def unfold(items: Items, output: Array) -> Array:
            return items.call.moveaxis(self.unfold(items, items.call.moveaxis(output, 0, 1)), 1, 2)

        return Role(self.leading, fold, unfold)


IDS, GATHER_INDICES, SHARED = Role("ids"), Role("gather indices"), Role("nothing")
ROWS, SOURCES = Role("rows"), Role("sources")
SEGMENTS = Role("segments", Items.merge_segments, Items.split_segments)
POSITIONS = Role(  # a row for each segment
    "segments", Items.merge_positions, lambda items, x: items.own_rows(items.split_segments(x))
)


@dataclass(frozen=True)
class Folding:
    """The `fold` of a primitive that takes segment ids, given the roles of its operands.

    Attributes
    ----------
    inputs, outputs
        The roles, or a function from `params` to them. Outputs that are absent may have one too.
    needs_masks
        Maps `(params, inputs)` to whether the rows in a spare segment could get a result or a
        gradient other than 0, even if only because they hold NaN.
    """

    inputs: Sequence[Role] | Callable[[Any], Sequence[Role]]
    outputs: Sequence[Role] | Callable[[Any], Sequence[Role]]
    needs_masks: Callable[[Any, Arrays], bool] = lambda params, inputs: True

    def __call__(self, call: Caller, primitive: Primitive, params: Any, batch: Batch) -> Arrays:
        return self.run(call, primitive, params, batch, functools.partial(call, primitive))

    def run(
        self, call: Caller, primitive: Primitive, params: Any, batch: Batch, compute: Any
    ) -> Arrays:
        """Fold the inputs, and unfold the outputs of `compute(params, *inputs)`."""
        specs, stacks = item_outputs(primitive, params, batch), batch.stacks(call)
        roles, results = (x(params) if callable(x) else x for x in (self.inputs, self.outputs))
        given = list(zip(roles, stacks, batch.is_mapped, strict=True))
        first = {role.leading: x for role, x, _ in reversed(given) if x is not None}
        items = _items(call, params, first)
        # The items can read one table through gather indices, unless each has its own gradient.
        shares = GATHER_INDICES in roles and SOURCES not in results
        shares = shares and not any(is_mapped for role, _, is_mapped in given if role is SOURCES)
        gathers = shares or GATHER_INDICES.leading in first
        masks = items.has_spares and not gathers and self.needs_masks(params, stacks)

        def fold(role: Role, stack: Array, own: Array) -> Array:
            if role is IDS:
                return items.ids()
            if role is GATHER_INDICES and gathers:
                return items.gather_indices(stack, first["sources"].shape[1], shares)
            if stack is None or role is SHARED or (role is SOURCES and shares):
                return own
            is_masked = masks and role in (ROWS, SOURCES) and dtype_of(stack).is_float
            return role.fold(items, items.masked(stack) if is_masked else stack)

        def unfold(spec: Spec, role: Role, output: Array) -> Array:
            if role not in (ROWS, SOURCES):
                return cast_to(call, role.unfold(items, output), spec.dtype)
            output = output.reshape(batch.size, *spec.shape)
            return items.masked(output) if masks else output

        outputs = compute(items.folded(params), *map(fold, roles, stacks, batch.inputs))
        return list(map(unfold, specs, results, outputs))


def _items(call: Caller, params: Any, first: dict[str, Array]) -> Items:
    """Return the layout of a call, given its first input with each kind of leading axis."""
    ids = first[IDS.leading]
    order: Order = getattr(params, "order", "grouped" if ids.ndim == 3 else "sorted")
    if order != "offsets":
        num_rows = ids.shape[-1]
    elif GATHER_INDICES.leading in first:
        num_rows = first[GATHER_INDICES.leading].shape[-1]
    elif hasattr(params, "num_rows"):
        num_rows = params.num_rows
    else:
        num_rows = first["sources" if "sources" in first else "rows"].shape[1]
    count = params.num_segments if hasattr(params, "num_segments") else first["segments"].shape[1]
    return Items(call, order, ids, num_rows, count, order != "unsorted")


def no_masks(params: Any, inputs: Arrays) -> bool:
    """The `needs_masks` of a primitive that only counts, compares or copies rows."""
    return False


def _fold_group(call: Caller, _: Primitive, params: Group, batch: Batch) -> Arrays:
    (ids,), count = batch.inputs, params.num_segments
    ids = clamped(call, ids, -1, count, index := counter_dtype(ids.shape[-1], count))
    ascending, order = call(SORT, Sort(False, index), call.xp.where(ids < 0, count, ids))
    return [call.xp.stack([ids, ascending, order], 1)]


def _fold_offsets(call: Caller, _: Primitive, params: ExpandOffsets, batch: Batch) -> Arrays:
    (offsets,), (spec,) = batch.inputs, item_outputs(EXPAND_OFFSETS, params, batch)
    items = Items(call, "offsets", offsets, params.num_rows, offsets.shape[1] - 1, True)
    (ids,) = call(EXPAND_OFFSETS, ExpandOffsets(items.all_rows), items.ids())
    return [cast_to(call, items.own_segments(items.split_rows(ids)), spec.dtype)]


def _fold_tiles(call: Caller, _: Primitive, tiled: Tiled, batch: Batch) -> Arrays | None:
    """Move the outer axes among the columns, and map the wrapped primitive."""
    outer = batch.inputs[0].ndim - batch.is_mapped[0] - tiled.slice_rank

    mapped = [
        (swapped(call, x, outer, leading, int(is_mapped)), 0 if is_mapped else None)
        for x, is_mapped, leading in zip(*batch[1:], tiled.leading, strict=True)
    ]
    wrapped = PrimitiveCall(PRIMITIVES[tiled.primitive], tiled.params, True)
    if (found := wrapped.vmap(call, mapped, batch.size)) is None:
        return None
    return [swapped(call, x, tiled.output_leading, outer, 1) for x in found[0]]


GROUP.fold, EXPAND_OFFSETS.fold = _fold_group, _fold_offsets
TILED.fold = TILED_CONSTANT.fold = _fold_tiles
