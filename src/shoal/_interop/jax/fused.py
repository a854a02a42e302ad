"""The derivatives of a fused primitive.

JAX gets reverse mode by transposing forward mode. So the JVP is a JAX primitive of its own, whose
transpose is the fused VJP. To run it, or to transform it in any other way, JAX uses the JVP of the
decomposition.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from shoal._core.arrays import Array, Arrays
from shoal._core.derivative import restrict
from shoal._core.primitive import Caller, Primitive
from shoal._interop.jax.sharding import sharded_as
from shoal._interop.jax.symbolic import lowering_scope

# Its operands are the leaves of a fused call's `(inputs, outputs, tangents by position)`.
_JVP = core.Primitive("shoal_jvp")


@dataclass(frozen=True)
class Rules:
    """The derivative rules of one call of a fused primitive."""

    primitive: Primitive
    params: Any
    caller: Caller

    def decomposed_jvp(self, inputs: Arrays, tangents: Mapping[int, Array]) -> Arrays:
        """Return the tangents of the outputs."""
        assert self.primitive.decomposition
        function = functools.partial(self.primitive.decomposition, self.caller, self.params)
        restricted, primals = restrict(function, inputs, list(tangents))
        results: Arrays = jax.jvp(restricted, primals, tuple(tangents.values()))[1]
        return results

    def decomposed_transpose(self, inputs: Arrays, cotangents: Arrays) -> Arrays:
        """Return the cotangent of each input that JAX is transposing, and None for the others."""
        assert self.primitive.decomposition
        function = functools.partial(self.primitive.decomposition, self.caller, self.params)
        wrt = [at for at, x in enumerate(inputs) if isinstance(x, ad.UndefinedPrimal)]
        restricted, linear = restrict(function, inputs, wrt)
        transposed = jax.linear_transpose(restricted, *(x.aval for x in linear))
        found = dict(
            zip(wrt, transposed(tuple(map(ad.instantiate_zeros, cotangents))), strict=True)
        )
        return [found.get(at) for at, x in enumerate(inputs) if x is not None]

    def linearize(self, inputs: Arrays, outputs: Arrays, tangents: Mapping[int, Array]) -> Array:
        """Return the tangent of the first output, in a form that transposes to the fused VJP."""
        leaves, tree = jax.tree.flatten((inputs, outputs, tangents))
        return _JVP.bind(*leaves, rules=self, tree=tree)


def _impl(*leaves: Array, rules: Rules, tree: Any) -> Array:
    inputs, _, tangents = tree.unflatten(leaves)
    with jax.enable_x64(True):
        return rules.decomposed_jvp(inputs, tangents)[0]


def _abstract_eval(*avals: Any, rules: Rules, tree: Any) -> Any:
    return tree.unflatten(avals)[1][0]


def _lower(context: Any, *values: Any, **params: Any) -> Any:
    with lowering_scope(context):
        return mlir.lower_fun(_impl, multiple_results=False)(context, *values, **params)


def _jvp(primals: Arrays, tangents: Arrays, **params: Any) -> Any:
    wrt = [at for at, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]
    function, varied = restrict(lambda *leaves: [_impl(*leaves, **params)], primals, wrt)
    with jax.enable_x64(True):
        (result,), (change,) = jax.jvp(function, varied, tuple(tangents[at] for at in wrt))
    return result, change


def _batch(leaves: Arrays, dims: Sequence[int | None], **params: Any) -> tuple[Array, int]:
    with jax.enable_x64(True):
        return jax.vmap(functools.partial(_impl, **params), tuple(dims))(*leaves), 0


def _transpose(cotangent: Array, *leaves: Array, rules: Rules, tree: Any) -> Arrays:
    inputs, outputs, tangents = tree.unflatten(leaves)
    is_linear: Any = ad.is_undefined_primal
    wanted = [at for at, tangent in tangents.items() if is_linear(tangent)]
    results: list[Array] = [None] * (len(leaves) - len(tangents))
    if type(cotangent) is ad.Zero:
        return [None] * len(leaves)
    assert rules.primitive.fused_vjp
    with jax.enable_x64(True):
        given = rules.caller, rules.params, wanted, cotangent, *inputs, *outputs
        found = rules.primitive.fused_vjp(*given)
        return results + [
            sharded_as(found[at], tangent.aval) if at in wanted else None
            for at, tangent in tangents.items()
        ]


_JVP.def_impl(_impl)
_JVP.def_abstract_eval(_abstract_eval)
mlir.register_lowering(_JVP, _lower)
ad.primitive_jvps[_JVP] = _jvp
ad.primitive_transposes[_JVP] = _transpose
batching.primitive_batchers[_JVP] = _batch
