"""Take, put, transpose and bounds checking: small primitives that other families build on."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.indexing import op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.indexing.cpu
    else:
        import shoal._ops.indexing.cuda  # noqa: F401
