"""Loads the custom calls of `jax.export`. Their form is a stored format, so it must not change.

A call's only attribute is the JSON of `encoding.py`, with five notes: the name of the `primitive`,
which of its inputs are `present`, its number of `outputs`, whether it is `deterministic`, and
whether an input's shape is `symbolic`. The shapes and dtypes are those of the call's buffers.

A symbolic size among the parameters becomes a further result, which is empty and has the shape
`[0, size]`. So when JAX refines the shapes of a program, it computes those sizes too.
"""

import json
from array import array

from shoal._core.arrays import Spec
from shoal._core.dtypes import INT32_COUNTER_LIMIT, INT32_MAX
from shoal._core.errors import InvalidProblemError, prefix_errors
from shoal._core.options import current_options
from shoal._interop.encoding import decode_params, primitive_named
from shoal._interop.jax import ffi, lowering
from shoal._runtime.cpu import fenv


class _Site:
    """One exported call in one executable. Its words have the layout that `ffi.py` reads."""

    def __init__(self, text: str, platform: str) -> None:
        self._text, self._notes, self._platform = text, json.loads(text), platform
        self._primitive = primitive_named(self._notes["primitive"])
        # Refuse the text of a later release now. Any sizes will do for that.
        decode_params(self._primitive, text, range(len(text)))
        self._threads = current_options().threads if platform == "cpu" else None
        self._states: list[lowering.Held] = []
        self.words, self.acquired = array("q", [0, 0, id(self), self._notes["outputs"]]), 0

    @fenv.using(fenv.AT_IMPORT)  # XLA's threads flush subnormals to zero
    def __call__(self, address: int) -> int:
        """Check the sizes in a frame, and return the address of the state that serves them."""
        frame, count = ffi.Frame(address), self._notes["outputs"]
        operands, results = iter(frame.operands), frame.results
        sizes = [each.shape[1] for each in results[count:]]
        problem = lowering.Problem(
            self._primitive.name,
            decode_params(self._primitive, self._text, sizes),
            tuple(next(operands) if present else None for present in self._notes["present"]),
            self._notes["deterministic"],
            self._platform,
            self._threads,
        )
        with prefix_errors(f"shoal's exported {problem.primitive}"):
            if self._notes["symbolic"]:
                _check_axes(frame.operands)
            _check_outputs(problem.outputs, tuple(results[:count]))
            self._states.append(state := lowering.call_state(problem.with_workspace().encode()))
        return state.words.buffer_info()[0]


def _check_axes(operands: list[Spec]) -> None:
    """JAX holds a symbolic size in an int32, and does not notice every wrap."""
    if (size := max(size for each in operands for size in (0, *each.shape))) > INT32_MAX:
        raise InvalidProblemError(f"an axis has size {size}; a symbolic size must fit int32")


def _check_outputs(needed: tuple[Spec, ...], found: tuple[Spec, ...]) -> None:
    """The export assumed that symbolic sizes are small enough for 32-bit counters."""
    if needed != found:
        texts = (", ".join(f"{x.dtype}{list(x.shape)}" for x in each) for each in (needed, found))
        raise InvalidProblemError(
            "these sizes need the results {}, but the program has {}; export a size above "
            "{} as a constant".format(*texts, INT32_COUNTER_LIMIT)
        )


ffi.register_exported(lambda text, platform: lowering.hold(_Site(text, platform)))
