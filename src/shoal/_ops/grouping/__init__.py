"""Segment ids in their four forms, the conversions between them, and the axes that they label."""

from shoal._core.primitive import imports_backends_for
from shoal._ops.grouping import batching as batching, op, tiled


@imports_backends_for(op)
def _import_backend(name: str) -> None:
    if name == "cpu":
        import shoal._ops.grouping.cpu
    else:
        import shoal._ops.grouping.cuda  # noqa: F401


@imports_backends_for(tiled)
def _import_tiles(name: str) -> None:
    if name == "cpu":
        import shoal._ops.grouping.cpu.tiles
    else:
        import shoal._ops.grouping.cuda.tiles  # noqa: F401
