"""A back end paired with a framework, and how NumPy arrays get there and back."""

import importlib
from dataclasses import dataclass

import ml_dtypes
import numpy as np

# The frameworks that each back end is tested through. The first is the default.
FRAMEWORKS = {"cpu": ("numpy", "torch"), "emulator": ("numpy", "torch"), "cuda": ("torch", "cupy")}
# Its arrays cannot be written or laid out, so it has tests of its own, which name it.
ON_REQUEST = {"cpu": ("jax",), "emulator": (), "cuda": ("jax",)}


def stored(values):
    """The slices that leave one element on each axis along which NumPy's `values` is broadcast."""
    return tuple(slice(None if step or not values.size else 1) for step in values.strides)


@dataclass(frozen=True)
class Backend:
    name: str
    framework: str

    def __str__(self):
        return f"{self.name}-{self.framework}"

    @property
    def device(self):
        return "cuda:0" if self.name == "cuda" else "cpu"

    @property
    def is_gpu(self):
        """Whether the CUDA algorithms run, be it on the emulator."""
        return self.name != "cpu"

    @property
    def library(self):
        return importlib.import_module(self.framework)

    def has(self, dtype):
        return not (self.framework == "cupy" and np.dtype(dtype) == ml_dtypes.bfloat16)

    def array(self, values, dtype=None):
        """A contiguous copy of `values`, as this framework's array on this device."""
        values = np.array(values, dtype, order="C")
        if self.framework == "jax":
            return self.library.device_put(values, self.library.devices(self.name)[0])
        if self.framework != "torch":
            return self.library.asarray(values)
        torch = self.library
        bits = torch.from_numpy(values.view(f"i{values.itemsize}"))
        return bits.to(self.device).view(getattr(torch, values.dtype.name))

    def numpy(self, array):
        """A NumPy copy of `array`, which must be of this framework and on this device."""
        if self.framework == "numpy":
            assert type(array) is np.ndarray
            return array.copy()
        if self.framework == "jax":
            assert array.devices() == {self.library.devices(self.name)[0]}
            return np.array(array)
        if self.framework == "cupy":
            assert isinstance(array, self.library.ndarray)
            return array.get()
        torch = self.library
        assert isinstance(array, torch.Tensor)
        assert str(array.device) == self.device
        bits = array.detach().view(getattr(torch, f"int{8 * array.itemsize}"))
        return bits.cpu().numpy().view(str(array.dtype).removeprefix("torch.")).copy()

    def view(self, raw, start, dtype, shape, strides):
        """An array laid over the uint8 array `raw`. `start` and `strides` count bytes."""
        if self.framework == "numpy":
            return np.ndarray(shape, dtype, raw, start, strides)
        if self.framework == "cupy":
            return self.library.ndarray(shape, dtype, raw.data + start, strides)
        torch, size = self.library, dtype.itemsize
        array = torch.empty(0, dtype=getattr(torch, dtype.name), device=self.device)
        storage = raw.untyped_storage()[start % size :]
        return array.set_(storage, start // size, shape, [stride // size for stride in strides])

    def arrays(self, arguments):
        """`arguments`, with the NumPy arrays among them, or in their lists, converted."""
        return {name: self._converted(value) for name, value in arguments.items()}

    def _converted(self, values):
        """A broadcast stays one."""
        if isinstance(values, list):
            return list(map(self._converted, values))
        if not isinstance(values, np.ndarray):
            return values
        array = self.array(values if self.framework == "jax" else values[stored(values)])
        if array.shape == values.shape:
            return array
        return self.library.broadcast_to(array, values.shape)

    def is_contiguous(self, array):
        if self.framework == "jax":
            return True
        return array.is_contiguous() if self.framework == "torch" else array.flags.c_contiguous
