"""Importing this module lets a process export, load and run JAX functions that use shoal."""

import jax

from shoal._core.arrays import PaddedAndMask, ValuesAndIndices
from shoal._core.symbolic import check_constant
from shoal._interop.jax import exported as _exported  # noqa: F401
from shoal._interop.jax.ffi import EXPORTED_TARGET
from shoal._ops.grouping.api import Groups

__all__ = ["DISABLED_CHECKS"]

#: The `disabled_checks` to pass to `jax.export.export`. They allow only shoal's custom call.
DISABLED_CHECKS = (jax.export.DisabledSafetyCheck.custom_call(EXPORTED_TARGET),)


def _serialize_size(num_segments: int) -> bytes:
    remedy = "a Groups that an exported function takes or returns needs a constant one"
    check_constant(num_segments, "num_segments", remedy)
    return str(num_segments).encode()


jax.export.register_pytree_node_serialization(
    Groups,
    serialized_name="shoal.Groups",
    serialize_auxdata=_serialize_size,
    deserialize_auxdata=int,
)
jax.export.register_namedtuple_serialization(
    ValuesAndIndices, serialized_name="shoal.ValuesAndIndices"
)
jax.export.register_namedtuple_serialization(PaddedAndMask, serialized_name="shoal.PaddedAndMask")
