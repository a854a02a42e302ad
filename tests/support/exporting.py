"""Exports functions with `torch.export`, as a user who ships a model would."""

import io
import re

import torch

import shoal.export.torch  # noqa: F401


class Module(torch.nn.Module):
    """A function as a module. The `parts` are modules, which it gets as its first arguments."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, torch.nn.ModuleList(parts)

    def forward(self, *inputs):
        return self.function(*self.parts, *inputs)


def export(module, inputs, dims=None, strict=False):
    """Export a `Module`. `dims` has the dynamic axes of each input."""
    torch.compiler.reset()
    program = torch.export.export(
        module, tuple(inputs), dynamic_shapes=dims and (tuple(dims),), strict=strict
    )
    assert_is_storable(program)
    return program


def assert_is_storable(program):
    """It holds nothing that is private to `torch.compile` or to one release."""
    assert not re.search(r'ops\._shoal|"source"', program.graph_module.code)


def reloaded(program):
    torch.export.save(program, file := io.BytesIO())
    return torch.export.load(io.BytesIO(file.getvalue()))


def operators(program):
    """The names of shoal's operators in a program."""
    return set(re.findall(r"ops\.shoal\.(\w+)", program.graph_module.code))
