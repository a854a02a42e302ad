"""Histograms, counts of integers, and the bin of each sample."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.histogram import batching as batching, op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.histogram.cpu.digitize
    else:
        import shoal._ops.histogram.cuda.digitize  # noqa: F401
