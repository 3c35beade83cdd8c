import subprocess
import sys
from inspect import signature
from pathlib import Path

import pytest
from importlinter.cli import lint_imports

import cvx_trimdre


def test_imports_point_down_and_form_no_cycle():
    config = Path(__file__).parent.parent / "pyproject.toml"
    assert lint_imports(str(config), no_cache=True) == 0


def test_the_fast_solvers_load_no_heavy_package():
    script = """
import sys
import cvx_trimdre as c
problem = c.Problem([1, 2, 3, 9], [0, 1, 2, 4], 0.75, c.L1(0.01))
c.solve_subgradient(problem), c.solve(problem), c.solve_algorithm1(problem), c.solve_path(problem)
print(sorted({"cvxpy", "sklearn", "pandas", "matplotlib"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("name", cvx_trimdre.__all__)
def test_every_public_name_has_a_docstring_of_its_own(name):
    thing = getattr(cvx_trimdre, name)
    assert thing.__doc__
    if hasattr(thing, "__dataclass_fields__"):  # Without one, a dataclass gets its signature.
        assert not thing.__doc__.startswith(name + str(signature(thing))[:5])
