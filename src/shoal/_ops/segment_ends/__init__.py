"""The first and the last row of each segment."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.segment_ends import op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.segment_ends.cpu
    else:
        import shoal._ops.segment_ends.cuda  # noqa: F401
