"""The lookups of an embedding bag, from which its sparse gradient is built."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.lookups import op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.lookups.cpu
    else:
        import shoal._ops.lookups.cuda  # noqa: F401
