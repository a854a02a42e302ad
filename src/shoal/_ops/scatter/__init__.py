"""Gathering and scattering elements along an axis."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.scatter import op


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.scatter.cpu
    else:
        import shoal._ops.scatter.cuda  # noqa: F401
