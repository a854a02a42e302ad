"""Attention over the edges of a graph."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.attention import batching as batching, derivatives as derivatives, op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.attention.cpu
    else:
        import shoal._ops.attention.cuda  # noqa: F401
