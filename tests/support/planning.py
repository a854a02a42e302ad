"""A plan with guarded operands, poisoned outputs and a poisoned workspace."""

from tests.support.checks import assert_agrees, refused
from tests.support.memory import Guarded, poison


class Rig:
    def __init__(self, backend, sample, problem=None, preference=None, layout=""):
        self.backend, self.sample = backend, sample
        self.problem = problem = problem or sample.problem()
        descriptor = sample.part("Descriptor")(**problem.sizes, element=sample.dtype)
        self.plan = sample.part("Plan").select(descriptor, preference, device=backend.device)
        outputs = {name: poison(x.shape, x.dtype) for name, x in problem.outputs.items()}
        self.values = problem.inputs | outputs | (problem.initial or {})
        self.lay_out(layout, self.values)
        self.workspace = Guarded(backend, poison([self.plan.workspace_size()], "uint8"), layout)

    def lay_out(self, layout, names):
        """Start again, with the operands in `names` in `layout`, and the others contiguous."""
        self.buffers = {
            name: Guarded(self.backend, values, layout * (name in names))
            for name, values in self.values.items()
        }

    def args(self, **changes):
        arrays = {name: buffer.array for name, buffer in self.buffers.items()}
        return self.sample.part("Args")(**arrays | changes)

    def run(self, **options):
        self.plan.run(self.args(), workspace=self.workspace.array, **options)

    def restore(self):
        """Put back what the outputs held before the first run, but not the workspace."""
        for name in self.problem.outputs:
            self.buffers[name].restore()

    def outputs(self):
        """What the plan wrote. It may have written nothing else but the workspace."""
        self.workspace.read()
        assert all(self.buffers[name].is_unchanged() for name in self.problem.inputs)
        return {name: self.buffers[name].read() for name in self.problem.outputs}

    def assert_right(self):
        for name, output in self.outputs().items():
            assert_agrees(output, self.problem.outputs[name], self.sample)

    def assert_untouched(self):
        assert all(buffer.is_unchanged() for buffer in (*self.buffers.values(), self.workspace))

    def assert_refused(self, error, *words, **changes):
        """`can_implement` and `run` refuse the changed args, and write nothing. Gives the error."""
        args, name = self.args(**changes), type(self.plan).__name__
        with refused(error, f"{name}.can_implement", *words):
            self.plan.can_implement(args)
        with refused(error, f"{name}.run", *words) as caught:
            self.plan.run(args, workspace=self.workspace.array)
        self.assert_untouched()
        return caught.value
