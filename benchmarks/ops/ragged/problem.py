"""A problem on ragged segments, its inputs, and its reference results."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from benchmarks.harness.check import Exact, Expected, rounding_tolerance
from benchmarks.harness.inputs import join_labels, offsets_of, segment_ids, size_label
from benchmarks.harness.peers import with_backward
from benchmarks.ops.ragged import compositions
from benchmarks.ops.ragged.compositions import QUANTILES, TOP_K, Layout

# The logarithms of the factors of a product have this standard deviation, so that none overflows.
_LOG_FACTOR_SCALE = 0.01
# These errors come from subtracting two totals of all the earlier rows, in float64 and float32.
_REFERENCE_SCAN_ERROR, _PEER_SCAN_ERROR = 1e-8, 0.05


@dataclass(frozen=True)
class RaggedProblem:
    op: str  # It is the name of shoal's function, without "segment_".
    rows: int
    segments: int
    distribution: str  # See `segment_ids`.
    form: str = "offsets"  # shoal is given "offsets", or ids that are "sorted" or "shuffled".
    width: int = 1  # With a width of 1, the data is a vector.
    gradient: bool = False
    position_bits: int = 64

    @property
    def name(self) -> str:
        return join_labels(
            "ragged",
            self.op + "+grad" * self.gradient,
            size_label(self.rows) + f"x{self.width}" * (self.width > 1),
            f"in {size_label(self.segments)}",
            self.distribution,
            f"{self.form}-ids" * (self.form != "offsets"),
            "pos32" * (self.position_bits == 32),
        )

    def generate(self, device: str) -> "RaggedCase":
        torch.manual_seed(0)
        ids = segment_ids(self.distribution, self.rows, self.segments, device).int()
        offsets = offsets_of(ids, self.segments)
        layout = Layout.of(ids if self.form == "shuffled" else ids.sort().values, offsets)

        def normal(*shape: int) -> Tensor:
            """Adding 0 turns -0.0 into 0.0, since packed keys would tell the two apart."""
            return torch.randn(*shape, *[self.width] * (self.width > 1), device=device).add_(0.0)

        is_padded = self.op == "from_padded"
        data = normal(self.segments, layout.longest) if is_padded else normal(self.rows)
        if self.op == "cumprod":
            data.mul_(_LOG_FACTOR_SCALE).exp_()
        output_rows = self.segments if self.op == "median" else self.rows
        grad_output = normal(output_rows) if self.gradient else None
        return RaggedCase(self, data, offsets, layout, grad_output)


@dataclass(frozen=True)
class RaggedCase:
    problem: RaggedProblem
    data: Tensor
    offsets: Tensor  # These are int32, for shoal.
    layout: Layout
    grad_output: Tensor | None

    @property
    def floor_bytes(self) -> int:
        problem, size = self.problem, self.data.itemsize
        rows, segments = problem.rows * problem.width, problem.segments * problem.width
        pair = size + problem.position_bits // 8
        read = {"count": 0, "first": segments}.get(problem.op, rows) * size
        written = {
            "sort": rows * pair,
            "topk": segments * TOP_K * pair,
            "rank": rows * 8,
            "median": segments * size,
            "quantile": segments * len(QUANTILES) * size,
            "first": segments * size,
            "count": problem.segments * 8,
            "to_padded": (segments * size + problem.segments) * self.layout.longest,
        }.get(problem.op, rows * size)
        ids = self.offsets if problem.form == "offsets" else self.layout.ids32
        backward = 0 if self.grad_output is None else self.grad_output.nbytes + self.data.nbytes
        return read + written + ids.nbytes + backward

    def expected(self) -> list[Expected | Exact]:
        op, layout, x = self.problem.op, self.layout, self.data
        if op in ("sort", "topk"):
            return self._expected_selection()
        if op in ("median", "quantile"):
            return self._expected_quantiles()
        if op in ("cumsum", "cumprod"):
            return self._expected_scan()
        if op == "rank":
            return [Exact(compositions.rank(compositions.argsort_twice, layout, x))]
        if op == "count":
            return [Exact(layout.lengths)]
        if op in ("cummax", "first"):
            return [Exact(getattr(compositions, op)(layout, x))]
        mask = layout.mask(layout.longest)
        if op == "from_padded":
            return [Exact(x[mask])]
        return [Exact(x.new_zeros(*mask.shape, *x.shape[1:]).index_put_((mask,), x)), Exact(mask)]

    def _expected_selection(self) -> list[Expected | Exact]:
        x, ids, select = self.data, self.layout.ids32, compositions.BY_SORTING[self.problem.op]
        values, rows = select(compositions.argsort_twice, self.layout, x)

        def has_the_same_keys(others: Tensor) -> bool:
            differs = others != rows
            theirs, ours = others[differs], rows[differs]
            # A row outside the data would fault the GPU for the rest of the run.
            if theirs.min() < 0 or torch.maximum(theirs, ours).max() >= len(x):
                return False
            return torch.equal(x[theirs], x[ours]) and torch.equal(ids[theirs], ids[ours])

        expected: list[Expected | Exact] = [Exact(values), Exact(rows, has_the_same_keys)]
        if self.grad_output is not None:
            expected.append(Exact(torch.empty_like(x).scatter_(0, rows, self.grad_output)))
        return expected

    def _expected_quantiles(self) -> list[Expected | Exact]:
        order = compositions.argsort_twice(self.layout, self.data, False)
        select = partial(compositions.BY_SORTING[self.problem.op], lambda *_: order, self.layout)
        results = with_backward(select, [self.data.double()], self.grad_output)()
        # A peer may interpolate in float32, between values that are greater than the result.
        return [
            Expected(value, torch.finfo(self.data.dtype).eps * value.abs() + 1e-12, 1e-5)
            for value in (results if self.problem.gradient else [results])
        ]

    def _expected_scan(self) -> list[Expected | Exact]:
        x, layout = self.data.double(), self.layout
        scan = partial(compositions.BY_SCANNING[self.problem.op], layout)
        # The rounding errors of a product add up like the steps of a random walk.
        growth = math.sqrt(layout.longest) if self.problem.op == "cumprod" else 1

        def near(value: Tensor, magnitude: Tensor) -> Expected:
            tolerance = rounding_tolerance(value, growth * magnitude, self.data.dtype)
            return Expected(value, tolerance + _REFERENCE_SCAN_ERROR, tolerance + _PEER_SCAN_ERROR)

        if self.grad_output is None:
            return [near(scan(x), scan(x.abs()))]
        values = with_backward(scan, [x], self.grad_output)()
        magnitudes = with_backward(scan, [x.abs()], self.grad_output.abs())()
        return list(map(near, values, magnitudes))
