"""The lengths of segments, and the conversions among lengths, offsets and ids."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.lengths import batching as batching, op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.lengths.cpu
    else:
        import shoal._ops.lengths.cuda  # noqa: F401
