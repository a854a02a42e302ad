"""The base of every plan."""

import dataclasses
import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar, get_args

from shoal._core.algorithm import PrecisionGuarantee
from shoal._core.arrays import Spec, Strides
from shoal._core.dtypes import INT32, INT64, DType, parse_dtype
from shoal._core.errors import UnsupportedError, WorkspaceTooSmallError, prefix_errors
from shoal._core.options import as_bool, current_options
from shoal._core.primitive import Call
from shoal._core.sizes import as_size
from shoal._interop import framework_of
from shoal._interop.buffer import Buffer, check_written
from shoal._plans import operands
from shoal._plans.schedule import Schedule
from shoal._runtime.devices import DEVICES, device_name

Descriptor = TypeVar("Descriptor")
Args = TypeVar("Args")
Layout = tuple[tuple[str, Strides], ...]  # the operands that are not C-contiguous


@dataclass(frozen=True)
class PlanPreference:
    """What `select` must respect as it chooses the fastest algorithm.

    Attributes:
        max_workspace_bytes: The most that `workspace_size()` may be; None for no limit.
        deterministic: Whether every run must give the same bits; None follows `shoal.options`.
    """

    max_workspace_bytes: int | None = None
    deterministic: bool | None = None


@dataclass(frozen=True)
class KernelSku:
    """Names the kernel that a plan chose.

    Attributes:
        category: The family, such as "segment".
        op: The operation, such as "unsorted_segment_sum_backward".
        element: The type of the values.
        aux_element: The type of index outputs and counts. Ids may be int32 or int64.
        arch: The architecture, such as "sm_90" or "x86_64".
        backend: "cuda" or "cpu".
        algorithm: The algorithm, or several joined by "+". The names may change between releases.
        precision_guarantee: What that algorithm promises.
    """

    category: str
    op: str
    element: str
    aux_element: str
    arch: str
    backend: str
    algorithm: str
    precision_guarantee: PrecisionGuarantee


class Plan(ABC, Generic[Descriptor, Args]):
    """Kernels chosen once for one problem, to be run many times on buffers that the caller owns.

    Make one with `select`. It holds no device memory, and threads may share it.
    """

    _category: ClassVar[str]
    _ids: ClassVar[str | None] = None  # the argument that may be int32 or int64
    _strided: ClassVar[bool] = False  # whether operands may have any strides
    _descriptor_type: ClassVar[type]
    _args_type: ClassVar[type]
    _op: ClassVar[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if types := get_args(cls.__orig_bases__[0]):  # type: ignore[attr-defined]
            cls._descriptor_type, cls._args_type = types
            cls._op = "_".join(re.findall("[A-Z][a-z]*", cls.__name__)[:-1]).lower()

    @abstractmethod
    def _inputs(self, element: DType, index: DType) -> Mapping[str, Spec]:
        """The specs of the inputs, by their names in the args."""

    @abstractmethod
    def _program(self, call: Call, **inputs: Any) -> Mapping[str, Any]:
        """The outputs, by their names in the args, computed from the inputs by primitives."""

    def _layouts(self) -> Iterable[Layout]:
        """Strided layouts that between them need every kernel, and the most workspace."""
        return ()

    @classmethod
    def select(
        cls, descriptor: Descriptor, preference: PlanPreference | None = None, device: Any = "cpu"
    ) -> Self:
        """Choose the fastest kernels that meet `preference` on `device`, such as "cuda:0"."""
        with prefix_errors(f"{cls.__name__}.select"):
            preference = PlanPreference() if preference is None else preference
            return cls(descriptor, preference, device_name(device))

    def __init__(self, descriptor: Descriptor, preference: PlanPreference, device: str) -> None:
        _check_type("descriptor", descriptor, self._descriptor_type)
        _check_type("preference", preference, PlanPreference)
        self._descriptor, self._device = descriptor, device
        self._element = parse_dtype(descriptor.element, "element")  # type: ignore[attr-defined]
        limit, deterministic = preference.max_workspace_bytes, preference.deterministic
        limit = None if limit is None else as_size(limit, "max_workspace_bytes")
        if deterministic is None:
            deterministic = current_options().deterministic
        deterministic = as_bool(deterministic, "deterministic")
        self._preference = PlanPreference(limit, deterministic)
        self._schedules = {
            (index, layout): self._schedule(deterministic, limit, index, layout)
            for index in ((INT32, INT64) if self._ids else (INT32,))
            for layout in ((), *self._layouts())
        }
        self._workspace_bytes = needed = max(s.workspace_bytes for s in self._schedules.values())
        if limit is not None and needed > limit:
            message = f"max_workspace_bytes is {limit}; the leanest fitting kernel needs {needed}"
            raise WorkspaceTooSmallError(message, needed, limit)
        for schedule in self._schedules.values():
            schedule.load()

    def workspace_size(self) -> int:
        """The bytes of uint8 scratch memory that `run` needs. Its contents do not matter."""
        return self._workspace_bytes

    def precision_guarantee(self) -> PrecisionGuarantee:
        """What the chosen kernels promise of their arithmetic."""
        schedules = self._schedules.values()
        deterministic = all(step.deterministic for each in schedules for step in each.algorithms)
        accumulator = self._schedules[INT32, ()].algorithms[-1].accumulator.name
        return PrecisionGuarantee(self._element.name, accumulator, deterministic, deterministic)

    def sku(self) -> KernelSku:
        """Which kernels were chosen."""
        props = DEVICES[self._device].props
        return KernelSku(
            category=self._category,
            op=self._op,
            element=self._element.name,
            aux_element=INT32.name,
            arch=props.arch,
            backend=props.backend,
            algorithm="+".join(step.name for step in self._schedules[INT32, ()].algorithms),
            precision_guarantee=self.precision_guarantee(),
        )

    def can_implement(self, args: Args) -> None:
        """Raise what `run` would raise for `args`. Launches nothing and writes nothing."""
        with prefix_errors(f"{type(self).__name__}.can_implement"):
            schedule, buffers, _ = self._bind(args, None)
            check_written(buffers, schedule.outputs)
            schedule.check(_addresses(buffers))

    def run(self, args: Args, workspace: Any = None, stream: Any = None) -> None:
        """Write the outputs in `args`. Allocates no device memory and never synchronises.

        Args:
            args: Arrays on the plan's device, C-contiguous unless the plan takes strides.
            workspace: A uint8 array of at least `workspace_size()` bytes; None if that is 0.
            stream: A CUDA stream or its handle. None is the current stream of the library that
                made the output.
        """
        with prefix_errors(f"{type(self).__name__}.run"):
            schedule, buffers, handle = self._bind(args, stream)
            written = list(schedule.outputs)
            if workspace is not None:
                buffers["workspace"] = operands.addressable(
                    workspace, "workspace", self._device, handle
                )
                written.append("workspace")
            operands.check_workspace(buffers.get("workspace"), self.workspace_size())
            check_written(buffers, written)
            addresses = _addresses(buffers)
            gpu: Any = DEVICES[self._device]
            others: Iterable[int] = ()
            if self._device != "cpu":
                others = operands.other_streams(buffers.values(), handle, stream is not None)
            for other in others:
                gpu.order(other, handle)
            schedule.run(handle, addresses, addresses.get("workspace", 0))
            for other in others:
                gpu.order(handle, other)
            for name in schedule.outputs:
                if framework := framework_of(output := getattr(args, name)):
                    framework.mark_written(output)

    def __reduce__(self) -> tuple[Any, ...]:
        """Loaded kernels belong to a process, so a copy or a pickle selects again."""
        return type(self).select, (self._descriptor, self._preference, self._device)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._descriptor} on {self._device}>"

    def _bind(self, args: Args, stream: Any) -> tuple[Schedule, dict[str, Buffer], int]:
        """The schedule, the operands' memory, and the handle of the stream to run on."""
        _check_type("args", args, self._args_type)
        device, output = self._device, getattr(args, self._schedules[INT32, ()].outputs[0])
        handle = operands.stream_handle(stream, output, device)
        buffers = {
            name: operands.addressable(getattr(args, name), name, device, handle, self._strided)
            for name in self._arguments()
        }
        index = buffers[self._ids].spec.dtype if self._ids else INT32
        if (index, ()) not in self._schedules:
            raise UnsupportedError(f"{self._ids} has type {index}; it must be int32 or int64")
        schedule, layout = self._schedules[index, ()], []
        for name, spec in schedule.specs.items():
            operands.check_spec(name, buffers[name].spec, spec)
            if strides := operands.strides_as(buffers[name].spec, spec):
                layout.append((name, strides))
        if layout:
            schedule = _strided_schedule(self, index, tuple(layout))
        return schedule, buffers, handle

    def _schedule(
        self, deterministic: bool, limit: int | None, index: DType, layout: Layout
    ) -> Schedule:
        specs = dict(self._inputs(self._element, index))
        specs |= {name: specs[name]._replace(strides=strides) for name, strides in layout}
        return Schedule(self._program, specs, DEVICES[self._device], deterministic, limit)

    @classmethod
    @functools.cache
    def _arguments(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls._args_type)]


@functools.lru_cache(maxsize=256)
def _strided_schedule(plan: Plan[Any, Any], index: DType, layout: Layout) -> Schedule:
    """Strides are seen only at a run, which must keep to the plan's guarantee and workspace."""
    limit = plan.workspace_size()
    schedule = plan._schedule(plan.precision_guarantee().deterministic, limit, index, layout)
    assert schedule.workspace_bytes <= limit
    return schedule


def check_differentiable(element: DType) -> None:
    if not element.is_float:
        raise UnsupportedError(f"element is {element}; a gradient needs a floating-point type")


def _addresses(buffers: Mapping[str, Buffer]) -> dict[str, int]:
    return {name: buffer.address for name, buffer in buffers.items()}


def _check_type(argument: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise UnsupportedError(
            f"{argument} is a {type(value).__name__}; it must be a {kind.__name__}"
        )
