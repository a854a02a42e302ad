"""Sorting and selection: `sort`, `argsort`, `topk` and `kthvalue`."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.sort import op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.sort.cpu
    else:
        import shoal._ops.sort.cuda  # noqa: F401
