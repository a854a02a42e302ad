"""Conversions between ragged rows and a dense array with one padded row for each segment."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.padding import op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.padding.cpu
    else:
        import shoal._ops.padding.cuda  # noqa: F401
