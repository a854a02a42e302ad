"""Importing this module lets a process load exported PyTorch programs that use shoal."""

from shoal._interop.torch import operators as _operators  # noqa: F401
