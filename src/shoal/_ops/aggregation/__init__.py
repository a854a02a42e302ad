"""Several reductions of the same segments, whose gradients are computed together."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.aggregation import op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.aggregation.cpu
    else:
        import shoal._ops.aggregation.cuda  # noqa: F401
