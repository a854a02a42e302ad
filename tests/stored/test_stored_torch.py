"""Programs that released versions saved with `torch.export` still give the same results."""

from pathlib import Path

import pytest
import torch

from tests.stored import primitives
from tests.stored.write_torch import PROGRAMS, inputs
from tests.support.processes import python

pytestmark = [pytest.mark.backends("cpu"), pytest.mark.every_case]

FOLDER = Path(__file__).with_name("0.1.0")


def test_the_primitives_keep_their_names_and_fields():
    assert primitives.lines() == FOLDER.with_name("primitives.txt").read_text().splitlines()


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_runs_on_other_sizes(name):
    module, given = torch.export.load(FOLDER / f"{name}.pt2").module(), inputs(name, 14, 5)
    torch.testing.assert_close(module(*given), PROGRAMS[name][0](*given))


@pytest.mark.pooled
def test_a_new_process_is_told_what_to_import():
    printed = python(f"""
        import logging, sys, torch

        path = {str(FOLDER / "functions.pt2")!r}
        logging.getLogger("torch.export").addHandler(logging.StreamHandler(sys.stdout))
        try:
            torch.export.load(path)
        except RuntimeError:
            import shoal.export.torch

            x, ids = torch.ones(2, 4), torch.tensor([1, 1])
            print(torch.export.load(path).module()(x, ids, torch.ones(2))[2].tolist())
    """)
    assert "import shoal.export.torch before loading" in printed
    assert printed.endswith("[0.0, 1.0]")
