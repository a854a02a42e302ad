"""`compiling.is_dynamo_compiling()`, which does not import PyTorch.

Dynamo reads a module's attribute without tracing how it is found. If it traced a look into
`sys.modules`, it would fail whenever another thread imported something.
"""

import sys
from collections.abc import Callable


def __getattr__(name: str) -> Callable[[], bool]:
    if name != "is_dynamo_compiling":
        raise AttributeError(name)
    if compiler := getattr(sys.modules.get("torch"), "compiler", None):
        globals()[name] = compiler.is_dynamo_compiling
    function: Callable[[], bool] = globals().get(name, bool)  # which gives False
    return function
