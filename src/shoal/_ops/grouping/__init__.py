"""Segment ids in their four forms, and the conversions between them."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.grouping import op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.grouping.cpu
    else:
        import shoal._ops.grouping.cuda  # noqa: F401
