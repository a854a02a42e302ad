"""Provides `compiling.is_dynamo_compiling()` without importing PyTorch.

It is a lazy attribute because Dynamo reads a module's attribute without tracing the lookup. If
Dynamo traced a read of `sys.modules`, it would fail whenever another thread imported something.
"""

import sys
from collections.abc import Callable


def __getattr__(name: str) -> Callable[[], bool]:
    if name != "is_dynamo_compiling":
        raise AttributeError(name)
    if compiler := getattr(sys.modules.get("torch"), "compiler", None):
        globals()[name] = compiler.is_dynamo_compiling
    function: Callable[[], bool] = globals().get(name, bool)  # `bool()` is False
    return function
