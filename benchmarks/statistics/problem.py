"""A statistic of segments to find: its inputs and its float64 reference, made on the device."""

from dataclasses import dataclass

import torch

from benchmarks.check import Expected, rounding
from benchmarks.segment.problem import Reduction, Segments

_EXPONENTIAL = 4  # one counts as a term this many times its size, since its argument is rounded


@dataclass(frozen=True)
class Statistic(Reduction):
    """`op` is softmax, which alone may have a gradient, logsumexp or var."""

    def generate(self, device: str) -> "Samples":
        case = super().generate(device)
        upstream = torch.randn_like(case.data) if self.gradient else None
        return Samples(self, case.data, case.ids, case.offsets, upstream)


class Samples(Segments):
    @property
    def floor_bytes(self) -> int:
        if self.problem.op != "softmax":
            return super().floor_bytes
        return self.data.nbytes * (4 if self.problem.gradient else 2) + self.ids.nbytes

    def expected(self) -> list[Expected]:
        """Normal data are small enough for float64 to need no shift."""
        data, ids, op = self.data.double(), self.ids.long(), self.problem.op
        counts = self.offsets.diff().view(self.column_shape)

        def total(rows: torch.Tensor) -> torch.Tensor:
            return rows.new_zeros(self.output_shape).index_add_(0, ids, rows)

        def near(value: torch.Tensor, magnitude: torch.Tensor) -> Expected:
            tolerance = rounding(value, magnitude, self.data.dtype)
            return Expected(value, tolerance, 0.01 * magnitude, op != "softmax" and counts == 0)

        if op == "var":
            mean, squares = (total(x) / counts.clamp(min=1) for x in (data, data.square()))
            return [near(squares - mean.square(), squares)]
        powers = data.exp()
        if op == "logsumexp":
            value = total(powers).log_().masked_fill_(counts == 0, 0)
            return [near(value, value.abs() + _EXPONENTIAL)]
        shares = powers.div_(total(powers)[ids])
        expected = [near(shares, _EXPONENTIAL * shares)]
        if self.upstream is not None:
            terms = shares * self.upstream
            magnitude = terms.abs() + shares * total(terms.abs())[ids]
            expected.append(near(terms - shares * total(terms)[ids], _EXPONENTIAL * magnitude))
        return expected
