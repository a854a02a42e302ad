"""Segment reductions, with fused gather indices and weights."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.segment import batching as batching, derivatives as derivatives, op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.segment.cpu
    else:
        import shoal._ops.segment.cuda  # noqa: F401
