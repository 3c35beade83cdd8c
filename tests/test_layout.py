import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import cvx_trimdre

LAYERS = [
    {"__main__", "cli"},
    {"plots"},
    {"estimators"},
    {"cross_validation", "path"},
    {"solvers"},
    {"certificate", "duality", "curvature"},
    {"problem", "objective", "conditioning", "datasets"},
    {"solution", "features", "matrices", "penalties", "regularizer", "trimming", "errors"},
    {"validation", "tables", "arrays"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def test_imports_point_down():
    root = Path(cvx_trimdre.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        parts = path.relative_to(root.parent).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                name = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                for target in name.split(".")[1:2]:
                    assert DEPTH[target] >= DEPTH[parts[1]], f"{path} imports {name}"


def test_the_fast_solvers_load_no_heavy_package():
    script = """
import sys
import cvx_trimdre as c
problem = c.Problem([1, 2, 3, 9], [0, 1, 2, 4], 0.75, c.L1(0.01))
c.solve_subgradient(problem), c.solve(problem), c.solve_algorithm1(problem), c.solve_path(problem)
print(sorted({"cvxpy", "sklearn", "pandas", "matplotlib"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_every_public_name_is_documented():
    assert all(getattr(cvx_trimdre, name).__doc__ for name in cvx_trimdre.__all__)
