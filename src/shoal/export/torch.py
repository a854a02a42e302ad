"""Importing this module lets a process load exported PyTorch programs that use shoal.

It registers the `shoal::*` operators. It also lets `Groups` and `Graph` be a program's inputs.
"""

from shoal._interop.torch import operators as _operators, pytrees as _pytrees  # noqa: F401
from shoal._ops.grouping.api import Groups as _Groups

_pytrees.declare(
    _pytrees.Node(
        _Groups,
        "shoal.Groups",
        lambda groups: ([groups._array], [groups._size]),
        lambda arrays, sizes: _Groups._unflatten(*arrays, *sizes),
    ),
)
_pytrees.register_all()
