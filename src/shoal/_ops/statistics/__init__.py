"""Softmax, logsumexp and variance of segments."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.statistics import op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.statistics.cpu
    else:
        import shoal._ops.statistics.cuda  # noqa: F401
