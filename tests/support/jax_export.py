"""Exports the calls of the table with `jax.export`, with every size that can be symbolic."""

import jax

import shoal.export.jax

SIZES = {"num_segments", "num_rows", "k", "size", "length", "max_length"}


def export(function, *specs, platforms=("cpu", "cuda")):
    checks = shoal.export.jax.DISABLED_CHECKS
    return jax.export.export(jax.jit(function), platforms=platforms, disabled_checks=checks)(*specs)


def reloaded(exported, vjp_order=0):
    return jax.export.deserialize(exported.serialize(vjp_order))


def spec(shape, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, dtype)


class SymbolicCall:
    """A call in which each size above 1 is a symbol. Equal sizes have the same symbol."""

    def __init__(self, operation, given):
        self._operation, self._given, self._scope = operation, given, jax.export.SymbolicScope()
        self.arrays = {name: x for name, x in given.items() if isinstance(x, jax.Array)}
        # JAX finds the value of a symbol from a shape, so each size is the shape of an empty array.
        sizes = {name: x for name, x in given.items() if name in SIZES and x is not None}
        self.sizes = {name: jax.numpy.zeros((0, size)) for name, size in sizes.items()}

    def export(self):
        def call(arrays, sizes):
            sizes = {name: each.shape[1] for name, each in sizes.items()}
            return self._operation(**self._given | arrays | sizes)

        groups = self.arrays, self.sizes
        return export(call, *({name: self._spec(name, x[name]) for name in x} for x in groups))

    def _spec(self, name, array):
        shape = [self._symbol(size) for size in array.shape]
        if name == "seed":
            shape = array.shape
        if name in ("offsets", "bins") and array.ndim == 1:  # these are the boundaries of n parts
            shape = [self._symbol(len(array) - 1) + 1]
        return spec(tuple(shape), array.dtype)

    def _symbol(self, size):
        if size < 2 or size in self._constants():
            return size
        return jax.export.symbolic_shape(f"n{size}", scope=self._scope)[0]

    def _constants(self):
        """Return the sizes that must be constant."""
        given = self._given
        found = [*given["sample"].shape[1:]] if "sample" in self.arrays else []
        if "query" in given and given.get("score", "dot") == "dot" and "scale" not in given:
            found.append(given["query"].shape[-1])
        if "rows" in given.get("grouped", ()):  # the table takes its `len`
            found.append(len(given["data"]))
        return found
