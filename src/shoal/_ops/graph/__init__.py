"""The sparse matrices of message passing on a graph."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.graph import op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.graph.cpu
    else:
        import shoal._ops.graph.cuda  # noqa: F401
