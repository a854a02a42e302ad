"""What stands between a user's call and the function that serves it."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from shoal._core import primitive
from shoal._core.errors import ChunkedArrayError, ShoalError, prefix_error, prefix_errors
from shoal._interop import compiling
from shoal._interop.tracing.function import TracedFunction

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def public(
    function: Callable[Parameters, Result], blames: bool = True
) -> Callable[Parameters, Result]:
    """Mark a function that users call.

    Its errors carry its name, it takes Dask arrays, its calls run as programs, and `torch.compile`
    keeps it in one graph.
    """
    dotted, programs = f"{function.__module__}.{function.__name__}", TracedFunction(function)

    def named(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if compiling.is_dynamo_compiling():
            from shoal._interop.torch import dynamo

            traced: Result = dynamo.call(named, dotted, args, kwargs)
            return traced
        try:
            result: Result = programs.call(args, kwargs)
            return result
        except ChunkedArrayError:
            pass
        except ShoalError as error:
            if blames:
                prefix_error(error, function.__name__)
            raise
        with prefix_errors(function.__name__):
            lazy: Result = primitive.named("shoal._dask.call")(named, args, kwargs)
            return lazy

    # Dynamo limits how often one code object is compiled.
    named.__code__ = named.__code__.replace(co_name=function.__name__)
    return functools.wraps(function)(named)


def internal(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """`public` for a function that only shoal calls, whose name would mean nothing in an error."""
    return public(function, blames=False)
