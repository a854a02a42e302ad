"""How XLA runs a primitive: it calls back with its own buffers, and on a GPU its stream."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax.experimental.buffer_callback import buffer_callback

from shoal._core.algorithm import Algorithm, Runner
from shoal._core.dtypes import array_dtype
from shoal._core.errors import UnsupportedError
from shoal._core.options import current_options, options
from shoal._core.primitive import Application, Array, Spec
from shoal._core.sizes import WORKSPACE_ALIGNMENT, round_up
from shoal._cpu import environment
from shoal._devices import DEVICES
from shoal._frameworks.base import Specs, prepare
from shoal._frameworks.foreign import dlpack_address


def spec_of(array: Array, argument: str = "an input") -> Spec:
    return Spec(array.shape, array_dtype(array.dtype, argument))


def specs_of(inputs: Sequence[Array]) -> Specs:
    return tuple([None if array is None else spec_of(array) for array in inputs])


@functools.cache
def device_name(device: Any) -> str:
    if device.platform == "cpu":
        return "cpu"
    if "cuda" not in device.client.platform_version:
        raise UnsupportedError(f"an array is on {device}; it must be on the CPU or on CUDA")
    return f"cuda:{device.local_hardware_id}"


def launch(platform: str, what: Application, inputs: Sequence[Array]) -> Sequence[Array]:
    """The one use of JAX's experimental callback. The workspace is an extra output.

    Only the callback learns which device runs it, so the workspace suits the algorithm of each.
    """
    specs, sizes = specs_of(inputs), [0]

    @functools.cache
    def algorithm(device: str) -> Algorithm:
        facts = DEVICES[device].facts
        return prepare(what.primitive, what.params, specs, facts, what.deterministic)[1]

    for device in jax.local_devices(backend=platform):
        with contextlib.suppress(UnsupportedError):  # a card that is too old fails only if it runs
            sizes.append(algorithm(device_name(device)).workspace_bytes)
    workspace = jax.ShapeDtypeStruct((max(sizes) + WORKSPACE_ALIGNMENT,), "uint8")
    outputs = [
        jax.ShapeDtypeStruct(spec.shape, spec.dtype.name)
        for spec in what.primitive.infer(what.params, *specs)
    ]
    threads, count = current_options().threads, len(inputs) + len(outputs)

    @functools.cache
    def runner(device: str) -> Runner:
        return DEVICES[device].runner(algorithm(device), count)

    def run(context: Any, written: Sequence[Any], *read: Any) -> None:
        *operands, scratch = (0 if x is None else dlpack_address(x) for x in (*read, *written))
        scratch = round_up(scratch, WORKSPACE_ALIGNMENT)
        if platform == "cpu":
            # This is one of XLA's threads, which flush subnormals to zero.
            with options(threads=threads), environment.using(environment.AT_IMPORT):
                runner("cpu")(0, scratch, *operands)
        else:
            gpu = f"cuda:{written[-1].__dlpack_device__()[1]}"
            runner(gpu)(context.stream, scratch, *operands)

    aliases = {0: 0} if what.primitive.in_place else {}
    call = buffer_callback(run, [*outputs, workspace], input_output_aliases=aliases)
    results: Sequence[Array] = call(*inputs)
    return results[:-1]
