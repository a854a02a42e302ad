"""Binary search in sorted sequences."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.search import op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.search.cpu
    else:
        import shoal._ops.search.cuda  # noqa: F401
