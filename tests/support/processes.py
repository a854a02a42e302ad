"""Programs that run in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap

FRAMEWORKS = {"torch", "cupy", "jax", "ml_dtypes"}
SMALL_CALL = """
    import sys, shoal
    assert shoal.unsorted_segment_sum([1.0, 2.0, 4.0], [1, 0, 1]).tolist() == [2, 5]
    print("numba" in sys.modules)
"""


def python(*pieces, **environment):
    command = [sys.executable, "-c", "\n".join(map(textwrap.dedent, pieces))]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def packages_after(code):
    modules = python(code, "import sys; print(*sys.modules)").split()
    return {module.partition(".")[0] for module in modules}
