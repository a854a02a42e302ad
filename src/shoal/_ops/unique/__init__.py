"""Distinct elements and rows: `unique` and `unique_consecutive`."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.unique import batching as batching, op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.unique.cpu
    else:
        import shoal._ops.unique.cuda  # noqa: F401
