"""Drop-in replacements for other libraries. Importing this package loads no framework."""

import sys as _sys
import warnings as _warnings

from shoal._core import errors as _errors

__all__ = ["install"]


def install() -> None:
    """Make `import torch_scatter` import `shoal.compat.torch_scatter`, in this process.

    Call it before anything imports torch_scatter or PyTorch Geometric. It warns if PyTorch
    Geometric is already imported. A second call does nothing.

    Raises
    ------
    InvalidProblemError
        If another torch_scatter is already imported, because its importers would keep using it.

    Examples
    --------
    >>> import shoal.compat
    >>> shoal.compat.install()
    >>> import torch_scatter
    >>> torch_scatter.__name__
    'shoal.compat.torch_scatter'
    """
    if (present := _sys.modules.get("torch_scatter")) is not None:
        if present is _sys.modules.get("shoal.compat.torch_scatter"):
            return
        raise _errors.InvalidProblemError(
            f"install: torch_scatter is already {present!r}; "
            "call install before anything imports it"
        )
    from shoal.compat import torch_scatter

    for name, module in list(_sys.modules.items()):
        if name.startswith(torch_scatter.__name__) and "._" not in name:
            _sys.modules[name.removeprefix("shoal.compat.")] = module
    if "torch_geometric.typing" in _sys.modules:
        _warnings.warn(
            "PyTorch Geometric has already looked for torch_scatter, and will not use it; "
            "call shoal.compat.install before importing torch_geometric",
            stacklevel=2,
        )
