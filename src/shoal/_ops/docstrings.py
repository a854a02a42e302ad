"""Lets a public function share NumPy-style documentation with its siblings."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_HEADINGS = "Parameters", "Returns", "Raises", "See Also", "Examples"


def inherit_docs(*siblings: Callable[..., Any]) -> Callable[[Function], Function]:
    """Return a decorator that completes a docstring from the first sibling that has each part.

    The parts are the entry of each parameter, and the Returns and Raises sections.
    """

    def decorator(function: Function) -> Function:
        own = _sections(function)
        sources = [own, *map(_sections, siblings)]
        entries = {
            name: entry
            for source in reversed(sources)
            for entry in re.split(r"\n(?=\w)", source.get("Parameters", ""))
            for name in re.findall(r"\w+", re.split(r":|\n", entry)[0])
        }
        if not entries:  # `python -OO` drops docstrings.
            return function
        names = inspect.signature(function).parameters
        own["Parameters"] = "\n".join(dict.fromkeys(entries[name] for name in names))
        for heading in "Returns", "Raises":
            own[heading] = next(source[heading] for source in sources if heading in source)
        parts = (f"{x}\n{'-' * len(x)}\n{own[x]}" for x in _HEADINGS if x in own)
        function.__doc__ = "\n\n".join([own[""], *parts])
        return function

    return decorator


def _sections(function: Callable[..., Any]) -> dict[str, str]:
    """Return the text under each heading. The summary has an empty heading."""
    parts = ["", *re.split(r"\n\n(\w[\w ]*)\n-+\n", inspect.getdoc(function) or "")]
    return dict(zip(parts[::2], parts[1::2], strict=True))
