"""Cumulative sums, products and extrema inside each segment."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.scan import op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.scan.cpu
    else:
        import shoal._ops.scan.cuda  # noqa: F401
