"""The base class of every plan."""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

from shoal._core.algorithm import PrecisionGuarantee
from shoal._core.arrays import Array, Spec, Strides
from shoal._core.dtypes import INT32, INT64, DType, parse_dtype
from shoal._core.errors import UnsupportedError, WorkspaceTooSmallError, prefix_errors
from shoal._core.options import as_bool, current_options
from shoal._core.primitive import Call
from shoal._core.sizes import as_size
from shoal._interop import framework_of
from shoal._interop.buffer import Buffer, check_written
from shoal._plans import operands
from shoal._plans.fields import Descriptor, Operand
from shoal._plans.schedule import Schedule
from shoal._runtime.devices import DEVICES, device_name

DescriptorT = TypeVar("DescriptorT")
ArgsT = TypeVar("ArgsT")
Arrays = Mapping[str, Array]  # The keys are the fields of the args.
Layout = tuple[tuple[str, Strides], ...]  # The operands that are not C-contiguous.


class Example:
    """A plan's doctest. An array that differs among plans is a dict, keyed by `Plan._variant`."""

    def __init__(self, descriptor: Descriptor, **arrays: Any) -> None:
        self.descriptor, self.arrays = descriptor, arrays


@dataclass(frozen=True)
class PlanPreference:
    """The limits within which `select` chooses the fastest algorithm.

    Parameters
    ----------
    max_workspace_bytes : int, optional
        The upper limit of `workspace_size()`. By default there is no limit.
    deterministic : bool, optional
        Whether every run must produce the same bits. By default `shoal.options` decides.

    Examples
    --------
    >>> from shoal.plans import PlanPreference, SortDescriptor, SortPlan
    >>> plan = SortPlan.select(SortDescriptor(1, 3), PlanPreference(deterministic=True))
    >>> plan.precision_guarantee().deterministic
    True
    """

    __module__ = "shoal.plans"

    max_workspace_bytes: int | None = None
    deterministic: bool | None = None


@dataclass(frozen=True)
class KernelSku:
    """A description of the kernels that a plan chose, which `sku` returns.

    Attributes
    ----------
    category, op : str
        The family and the operation, such as "segment" and "unsorted_segment_sum_backward".
    element : str
        The dtype of the values.
    aux_element : str
        The dtype of index outputs and counts. Index inputs may be int32 or int64.
    arch, backend : str
        The architecture, such as "sm_90" or "x86_64", and "cuda" or "cpu".
    algorithm : str
        The algorithm, or several joined by "+". The names may change between releases.
    precision_guarantee : PrecisionGuarantee
        The accuracy and determinism of that algorithm.
    """

    __module__ = "shoal.plans"

    category: str
    op: str
    element: str
    aux_element: str
    arch: str
    backend: str
    algorithm: str
    precision_guarantee: PrecisionGuarantee


class Plan(ABC, Generic[DescriptorT, ArgsT]):
    """Kernels that are chosen once for one problem, and run many times on the caller's buffers.

    Create a plan with `select`. It holds no device memory, and threads may share it. A copy or a
    pickle selects again, for the same device.
    """

    # A template sets these, and defines `_compute`.
    _category: ClassVar[str]
    _example: ClassVar[Example]
    _accepts_strides: ClassVar[bool] = False
    # `table.instantiate` sets these.
    _descriptor_type: ClassVar[type]
    _args_type: ClassVar[type]
    _operands: ClassVar[dict[str, Operand]]
    _op: ClassVar[str]  # The plan's name in snake case, such as "segment_sum_backward".
    _function: ClassVar[str]  # That name without "_backward".
    _variant: ClassVar[Any]  # The last word of `_function`, such as "sum".

    @abstractmethod
    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        """Return the outputs, computed from placeholders of the inputs by calling primitives."""

    def _input_specs(self, index: DType) -> dict[str, Spec]:
        """Return the inputs' specs. By default they have the shapes that the args declare."""
        sizes = vars(self._descriptor) | {"1": 1}
        dtypes = {"element": self._element, "index": index}
        return {
            name: Spec(tuple(sizes[word] for word in re.findall(r"\w+", shape)), dtypes[dtype])
            for name, (shape, _, dtype, is_output) in self._operands.items()
            if not is_output
        }

    def _strided_layouts(self) -> Iterable[Layout]:
        """Return layouts that together need every kernel and the largest workspace."""
        return ()

    @classmethod
    def select(
        cls, descriptor: DescriptorT, preference: PlanPreference | None = None, device: Any = "cpu"
    ) -> Self:
        """Choose the fastest kernels for a problem, and return the plan.

        On a GPU this also compiles and loads them, so a CUDA graph can capture the first `run`.

        Parameters
        ----------
        descriptor : XDescriptor
            The problem. Each `XPlan` accepts only its own `XDescriptor`.
        preference : PlanPreference, optional
            A limit on the workspace, and whether the results must be deterministic.
        device : str or torch.device, default "cpu"
            The device to run on, such as "cuda:0".

        Raises
        ------
        WorkspaceTooSmallError
            If no algorithm fits in `preference.max_workspace_bytes`.
        InvalidProblemError, UnsupportedError
            If an argument has a bad value or class, or the operation does not support the dtype.
        """
        with prefix_errors(f"{cls.__name__}.select"):
            preference = PlanPreference() if preference is None else preference
            return cls(descriptor, preference, device_name(device))

    def __init__(self, descriptor: DescriptorT, preference: PlanPreference, device: str) -> None:
        _check_type("descriptor", descriptor, self._descriptor_type)
        _check_type("preference", preference, PlanPreference)
        self._descriptor, self._device = descriptor, device
        self._element = element = parse_dtype(vars(descriptor)["element"], "element")
        if self._op.endswith("_backward") and not element.is_float:
            raise UnsupportedError(f"element is {element}; a gradient needs a floating-point type")
        limit, deterministic = preference.max_workspace_bytes, preference.deterministic
        limit = None if limit is None else as_size(limit, "max_workspace_bytes")
        if deterministic is None:
            deterministic = current_options().deterministic
        deterministic = as_bool(deterministic, "deterministic")
        self._preference = PlanPreference(limit, deterministic)
        # The index dtype and the strides are known only at `run`, so prepare for each of them.
        self._index_name = next((x for x, o in self._operands.items() if o.dtype == "index"), None)
        self._schedules = {
            (index, layout): self._schedule(deterministic, limit, index, layout)
            for index in ((INT32, INT64) if self._index_name else (INT32,))
            for layout in ((), *self._strided_layouts())
        }
        self._workspace_bytes = needed = max(s.workspace_bytes for s in self._schedules.values())
        if limit is not None and needed > limit:
            message = f"max_workspace_bytes is {limit}; the leanest fitting kernel needs {needed}"
            raise WorkspaceTooSmallError(message, needed, limit)
        for schedule in self._schedules.values():
            schedule.load()

    def workspace_size(self) -> int:
        """Return the number of bytes of workspace that `run` needs, which may be 0."""
        return self._workspace_bytes

    def precision_guarantee(self) -> PrecisionGuarantee:
        """Return the precision of the chosen kernels, and whether they are deterministic."""
        schedules = self._schedules.values()
        deterministic = all(step.deterministic for each in schedules for step in each.algorithms)
        accumulator = self._schedules[INT32, ()].algorithms[-1].accumulator.name
        return PrecisionGuarantee(self._element.name, accumulator, deterministic, deterministic)

    def sku(self) -> KernelSku:
        """Return a description of the chosen kernels."""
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

    def can_implement(self, args: ArgsT) -> None:
        """Raise the error that `run` would raise for `args`. Launch nothing and write nothing."""
        with prefix_errors(f"{type(self).__name__}.can_implement"):
            schedule, buffers, _ = self._bind(args, None)
            check_written(buffers, schedule.outputs)
            schedule.check(buffers)

    def run(self, args: ArgsT, workspace: Any = None, stream: Any = None) -> None:
        """Write the outputs in `args`. This allocates no device memory and never synchronizes.

        Parameters
        ----------
        args : XArgs
            Arrays on the plan's device, each of the declared shape or of that shape flattened.
            They are C-contiguous, unless the plan accepts strides. An output overlaps no other.
        workspace : array of uint8, optional
            At least `workspace_size()` bytes. Its contents and alignment do not matter.
        stream : CUDA stream or int, optional
            The default is the current stream of the library that made the output.

        Raises
        ------
        ShoalError
            If an array, the workspace or the stream does not suit the plan. Nothing is written.
        """
        with prefix_errors(f"{type(self).__name__}.run"):
            schedule, buffers, handle = self._bind(args, stream)
            device, written = self._device, list(schedule.outputs)
            if workspace is not None:
                buffers["workspace"] = operands.buffer_of(workspace, "workspace", device, handle)
                written.append("workspace")
            operands.check_workspace(buffers.get("workspace"), self.workspace_size())
            check_written(buffers, written)
            gpu: Any = DEVICES[device]
            others: Iterable[int] = ()
            if device != "cpu":
                others = operands.other_streams(buffers.values(), handle, stream is not None)
            for other in others:
                gpu.order(other, handle)
            schedule.run(handle, buffers)
            for other in others:
                gpu.order(handle, other)
            for name in schedule.outputs:
                if framework := framework_of(output := getattr(args, name)):
                    framework.mark_written(output)

    def __reduce__(self) -> tuple[Any, ...]:
        # Loaded kernels belong to one process, so a copy or a pickle selects again.
        return type(self).select, (self._descriptor, self._preference, self._device)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._descriptor} on {self._device}>"

    def _bind(self, args: ArgsT, stream: Any) -> tuple[Schedule, dict[str, Buffer], int]:
        """Check `args`. Return their schedule, their buffers and the stream's handle."""
        _check_type("args", args, self._args_type)
        device, strided = self._device, self._accepts_strides
        output = getattr(args, self._schedules[INT32, ()].outputs[0])
        handle = operands.stream_handle(stream, output, device)
        buffers = {
            name: operands.buffer_of(getattr(args, name), name, device, handle, strided)
            for name in self._operands
        }
        index = buffers[self._index_name].spec.dtype if self._index_name else INT32
        if (index, ()) not in self._schedules:
            message = f"{self._index_name} has type {index}; it must be int32 or int64"
            raise UnsupportedError(message)
        schedule, layout = self._schedules[index, ()], []
        for name, spec in schedule.specs.items():
            operands.check_spec(name, buffers[name].spec, spec)
            if strides := operands.unflattened_strides(buffers[name].spec, spec):
                layout.append((name, strides))
        if layout:
            schedule = _strided_schedule(self, index, tuple(layout))
        return schedule, buffers, handle

    def _schedule(
        self, deterministic: bool, limit: int | None, index: DType, layout: Layout
    ) -> Schedule:
        specs = self._input_specs(index)
        specs |= {name: specs[name]._replace(strides=strides) for name, strides in layout}
        return Schedule(self._compute, specs, DEVICES[self._device], deterministic, limit)


@functools.lru_cache(maxsize=256)
def _strided_schedule(plan: Plan[Any, Any], index: DType, layout: Layout) -> Schedule:
    """Select for the strides of one run, within the plan's guarantee and workspace."""
    limit = plan.workspace_size()
    schedule = plan._schedule(plan.precision_guarantee().deterministic, limit, index, layout)
    assert schedule.workspace_bytes <= limit
    return schedule


def _check_type(argument: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise UnsupportedError(
            f"{argument} is a {type(value).__name__}; it must be a {kind.__name__}"
        )
