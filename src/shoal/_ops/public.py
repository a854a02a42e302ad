"""The decorator of every public function. It sends a call to Dynamo or to a program.

A call that the function refuses gets a second chance: its inputs are converted, or it goes to Dask.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from shoal._core.errors import ChunkedArrayError, ShoalError, prefix_error
from shoal._interop import compiling, framework_of
from shoal._interop.registry import PUBLIC_FUNCTIONS, qualified_name
from shoal._interop.tracing.function import TracedFunction

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_chunked_handler: Callable[..., Any]  # `import shoal` sets it, by importing `shoal._dask`
_converter: Callable[..., Any]  # and this, by importing `shoal._inputs`


def register_chunked_handler(handler: Callable[..., Any]) -> Callable[..., Any]:
    """Make `handler(function, args, kwargs)` serve every call that is passed a Dask array."""
    global _chunked_handler
    _chunked_handler = handler
    return handler


def register_converter(converter: Callable[..., Any]) -> Callable[..., Any]:
    """Offer each refused call to `converter(function, args, kwargs)`.

    That returns the call's result, or `NotImplemented` if it has no input to convert.
    """
    global _converter
    _converter = converter
    return converter


def public(
    function: Callable[Parameters, Result], prefixes_errors: bool = True
) -> Callable[Parameters, Result]:
    """Mark a function that users call.

    Its calls are traced into programs, its errors start with its name, it accepts containers and
    Dask arrays, and `torch.compile` records it as one node. If it takes `data` and `segment_ids`,
    it also accepts a nested tensor as `data`.
    """

    def without_program(*args: Any, **kwargs: Any) -> Any:
        # No program can read a nested tensor, so only the calls that get here look for one.
        data = args[0] if args else kwargs.get("data")
        if not ((framework := framework_of(data)) and framework.is_nested(data)):
            return function(*args, **kwargs)
        from shoal._interop.torch import nested

        return nested.call(function, traced.call, args, kwargs)

    parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
    fallback = without_program if {"data", "segment_ids"} <= set(parameters) else None
    name, traced = qualified_name(function), TracedFunction(function, fallback)

    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if compiling.is_dynamo_compiling():
            from shoal._interop.torch import dynamo

            result: Result = dynamo.call(wrapper, name, parameters, args, kwargs)
            return result
        try:
            return traced.call(args, kwargs)
        except ShoalError as refusal:
            if not prefixes_errors:
                raise
            try:
                if (result := _converter(wrapper, args, kwargs)) is not NotImplemented:
                    return result
                if not isinstance(refusal, ChunkedArrayError):
                    raise
                result = _chunked_handler(wrapper, args, kwargs)
                return result
            except ShoalError as error:
                prefix_error(error, function.__name__)
                error.__suppress_context__ = True  # The first refusal is not its cause.
                raise

    # Dynamo limits how often one code object is compiled, so each function gets its own.
    wrapper.__code__ = wrapper.__code__.replace(co_name=function.__name__)
    PUBLIC_FUNCTIONS[name] = functools.update_wrapper(wrapper, function)
    return wrapper


def internal(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Apply `public` to a function that only shoal calls, and keep its name out of errors."""
    return public(function, prefixes_errors=False)
