"""A primitive as a custom call of XLA's, which holds the text of its problem."""

import contextlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import array_dtype
from shoal._core.errors import UnsupportedError
from shoal._core.options import current_options
from shoal._core.primitive import PRIMITIVES, NoOp, PrimitiveCall
from shoal._core.sizes import WORKSPACE_ALIGNMENT
from shoal._interop.base import Specs
from shoal._interop.encoding import encoded
from shoal._interop.jax import ffi, programs


def spec_of(array: Array, argument: str = "an input") -> Spec:
    return Spec(array.shape, array_dtype(array.dtype, argument))


def specs_of(inputs: Sequence[Array]) -> Specs:
    return tuple([None if array is None else spec_of(array) for array in inputs])


def problem_of(what: PrimitiveCall, inputs: Sequence[Array], platform: str) -> programs.Problem:
    threads = current_options().threads if platform == "cpu" else None
    return programs.Problem(
        what.primitive.name, what.params, specs_of(inputs), what.deterministic, platform, threads
    )


def custom_call(problem: programs.Problem, context: Any, values: Sequence[Any]) -> Sequence[Any]:
    """Only a run learns its device, so the workspace suits the algorithm of each."""
    algorithms, in_place = [], PRIMITIVES[problem.primitive].in_place
    for device in programs.devices_of(problem.platform):
        with contextlib.suppress(UnsupportedError):  # a card that is too old fails only if it runs
            algorithms.append(problem.algorithm(device))
    outputs = context.avals_out
    if any(isinstance(each, NoOp) for each in algorithms):  # XLA refuses an empty CUDA graph
        if in_place:
            return values[:1]
        return [mlir.ir_constant(np.zeros(each.shape, each.dtype)) for each in outputs]
    size = max((each.workspace_bytes for each in algorithms), default=0)
    text, _ = encoded(problem._replace(workspace_bytes=size))
    programs.table(text)  # here an error keeps its type
    workspace = [jax.core.ShapedArray((size + WORKSPACE_ALIGNMENT,), np.uint8)] if size else []
    rule = jax.ffi.ffi_lowering(ffi.TARGET, operand_output_aliases={0: 0} if in_place else {})
    results = rule(context.replace(avals_out=[*outputs, *workspace]), *values, problem=text)
    return list(results)[: len(outputs)]
