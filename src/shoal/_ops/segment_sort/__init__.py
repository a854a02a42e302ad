"""Sorting, ranking and selection inside each segment."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.segment_sort import batching as batching, op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.segment_sort.cpu
    else:
        import shoal._ops.segment_sort.cuda  # noqa: F401
