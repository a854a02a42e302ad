"""Decompositions of shoal's operators into ATen's, for exported programs that run without shoal.

Nothing uses them unless you call `decompose`, or pass `decomposition_table()` to PyTorch.
"""

from shoal.export.aten import (  # noqa: F401 (each module registers its rules)
    _composite,
    _histograms,
    _indexing,
    _layouts,
    _quantiles,
    _reductions,
    _scans,
    _sorting,
    _statistics,
)
from shoal.export.aten._programs import decompose, decomposition_table

__all__ = ["decompose", "decomposition_table"]
