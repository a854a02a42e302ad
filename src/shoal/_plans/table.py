"""Turns the table in `shoal.plans` into classes, and composes their docstrings."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from shoal._plans.fields import FIELD_TYPES

_PLAN_DOC = """\
{summary}

Parameters
----------
descriptor : {stem}Descriptor
    The problem, which `select` takes. It has these fields.

{parameters}

args : {stem}Args
    The arrays, which `run` takes. It has these fields.

{operands}

Raises
------
InvalidProblemError
    If a size is out of range, or an array has the wrong shape, layout or device.
UnsupportedError
    If a dtype is wrong or not supported, or the descriptor or args belong to another plan.
BufferTooSmallError, MisalignedOperandError, WorkspaceTooSmallError
    If an array is too short or is misaligned, or the workspace or its limit is too small.

Examples
--------
>>> from shoal import plans
{example}
"""
_FIELDS_DOC = "{}\n\nParameters\n----------\n{}\n"
_ELEMENT_DOC = "The dtype of the values, as a name or as a NumPy or PyTorch dtype."
_DTYPE_DOCS = {"element": "dtype `element`", "index": "int32 or int64", "int32": "int32"}


def instantiate(table: dict[str, Any]) -> None:
    """Replace each `XPlan`, `XDescriptor` and `XArgs` in a module's globals by a subclass.

    A template's docstring and shapes may refer to the new class, as in "{plan._function}".
    """
    for stem in [name.removesuffix("Plan") for name in table if name.endswith("Plan")]:
        names = f"{stem}Plan", f"{stem}Descriptor", f"{stem}Args"
        for name in names:
            table[name] = type(name, (table[name],), {"__module__": table["__name__"]})
        plan, descriptor, args = (table[name] for name in names)
        plan._descriptor_type, plan._args_type, plan._operands = descriptor, args, {}
        plan._op = "_".join(re.findall("[A-Z][a-z]*", stem)).lower()
        plan._function = plan._op.removesuffix("_backward")
        plan._variant = plan._function.split("_")[-1]
        for field in dataclasses.fields(args):
            operand = field.metadata["operand"]
            plan._operands[field.name] = operand._replace(shape=operand.shape.format(plan=plan))
        _document(stem, plan, descriptor, args)


def _document(stem: str, plan: Any, descriptor: Any, args: Any) -> None:
    parameters = "\n".join(map(_parameter_doc, dataclasses.fields(descriptor)))
    operands = "\n".join(
        f"{name} : {'output ' * is_output}array of shape {shape}, {_DTYPE_DOCS[dtype]}\n    {doc}"
        for name, (shape, doc, dtype, is_output) in plan._operands.items()
    )
    descriptor.__doc__ = _FIELDS_DOC.format(f"The problem that a `{stem}Plan` solves.", parameters)
    args.__doc__ = _FIELDS_DOC.format(f"The arrays of a `{stem}Plan`, by keyword.", operands)
    plan.__doc__ = _PLAN_DOC.format(
        stem=stem,
        summary=(inspect.getdoc(plan) or "").format(plan=plan),
        parameters=textwrap.indent(parameters, "    "),
        operands=textwrap.indent(operands, "    "),
        example="\n".join(_example(stem, plan)),
    )


def _parameter_doc(field: dataclasses.Field[Any]) -> str:
    default = "" if field.default is dataclasses.MISSING else f", default {field.default!r}"
    header = f"{field.name} : {FIELD_TYPES[field.type][0]}{default}".removesuffix(" : ")
    return f"{header}\n    {field.metadata.get('doc', _ELEMENT_DOC)}"


def _example(stem: str, plan: Any) -> Iterator[str]:
    """Yield the lines of a doctest that runs the plan on its `_example`."""
    descriptor, arrays = plan._example.descriptor, plan._example.arrays
    values = {name: x[plan._variant] if isinstance(x, dict) else x for name, x in arrays.items()}
    fields = ", ".join(f"{name}={value!r}" for name, value in vars(descriptor).items())
    yield f">>> descriptor = plans.{stem}Descriptor({fields})"
    yield f">>> plan = plans.{stem}Plan.select(descriptor)"
    yield f">>> args = plans.{stem}Args("
    checks = []
    for name, (_, _, kind, is_output) in plan._operands.items():
        dtype = {"element": descriptor.element, "index": "int64", "int32": "int32"}[kind]
        array = np.array(values[name], dtype)
        if is_output:
            yield f'...     {name}=np.zeros({array.shape}, "{dtype}"),'
            checks.append(f">>> args.{name}.tolist()\n{array.tolist()}")
        else:
            yield f'...     {name}=np.array({array.tolist()}, "{dtype}"),'
    yield "... )"
    yield '>>> plan.run(args, workspace=np.empty(plan.workspace_size(), "uint8"))'
    yield from checks
