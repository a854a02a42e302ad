"""The serialized JAX programs that `write_jax.py` wrote give what their functions give today."""

import json
import re
from pathlib import Path

import jax
import numpy as np
import pytest

import shoal.export.jax  # noqa: F401
from shoal._interop.encoding import decode_params, primitive_named
from tests.stored import write_jax
from tests.support.processes import python

FOLDER = Path(__file__).parent / "0.1.0"


@pytest.mark.frameworks("jax")
@pytest.mark.parametrize("function", write_jax.FUNCTIONS, ids=lambda function: function.__name__)
def test_a_program_and_its_gradient_run_in_a_new_process(backend, function, tmp_path):
    program = FOLDER / f"{function.__name__}.jax"
    script = f"""
        import jax, numpy as np
        import shoal.export.jax

        exported = jax.export.deserialize(open({str(program)!r}, "rb").read())
        x, *others = np.load({str(tmp_path / "in.npz")!r}).values()
        result, pull_back = jax.vjp(lambda x: jax.tree.leaves(exported.call(x, *others)), x)
        zeros = lambda each: np.zeros(each.shape, jax.dtypes.float0)
        cotangents = [2 * each if each.dtype.kind == "f" else zeros(each) for each in result]
        np.savez({str(tmp_path / "out.npz")!r}, *result, *pull_back(cotangents))
    """
    with jax.default_device(jax.devices(backend.name)[0]):
        arguments = write_jax.arguments(40, 3, 6)
        expected = write_jax.with_gradient(function, *arguments)
    np.savez(tmp_path / "in.npz", *arguments)
    python(script, JAX_PLATFORMS=backend.name)
    with np.load(tmp_path / "out.npz") as found:
        for got, wanted in zip(found.values(), expected, strict=True):
            np.testing.assert_allclose(got, np.asarray(wanted), 1e-4, 1e-5, strict=True)


def test_every_stored_call_is_understood():
    names = set()
    for path in FOLDER.glob("*.jax"):
        exported = jax.export.deserialize(path.read_bytes())
        module = exported.mlir_module() + exported.vjp().mlir_module()
        for escaped in re.findall(r'problem = "(.*?)"', module):
            text = escaped.replace(r"\22", '"')
            names.add(name := json.loads(text)["primitive"])
            assert decode_params(primitive_named(name), text, range(9))._fields
    assert len(names) >= 30
