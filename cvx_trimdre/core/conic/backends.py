"""Calls to the conic solvers: accurate enough to certify, silent, and stopped by Ctrl-C.

Each is handed CVXPY's compiled data and reports its last iterate as solved, whatever its own
status. The certificate judges that iterate, and often accepts one that the back end gave up on.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
from cvxpy.reductions.solvers.conic_solvers import clarabel_conif, ecos_conif, scs_conif
from scipy import sparse

from .guards import forward_ctrl_c, repeat_ctrl_c, run_alone, run_watched

#: Looser tolerances leave gaps above 1e-7. SCS, a first-order method, seldom gets beyond its own.
ACCURACY, SCS_ACCURACY = 1e-11, 1e-9
#: Clarabel's longer default step stalls at the edge of the exponential cones.
STEP_FRACTION = 0.8
#: ECOS's exit flags, which its Python package does not name.
ECOS_OPTIMAL, ECOS_INTERRUPTED = 0, -4


def choose(backend: object, model: Any = None) -> list[str]:
    """Return the back ends to try, in order: those that have the cones of a CVXPY problem."""
    installed = _installed()
    able = [name for name in installed if model is None or _can_solve(name, model)]
    if backend is None:
        return able
    if not isinstance(backend, str) or backend.lower() not in BACKENDS:
        raise ValueError(f"backend must be one of {list(BACKENDS)} or None, not {backend!r}")
    name = backend.lower()
    if name not in installed:
        raise ValueError(
            f"backend {name!r} is not installed; `pip install {name}`, or use one of {installed}"
        )
    if name not in able:
        raise ValueError(
            f"backend {name!r} lacks the semidefinite or power cones that the penalty or the "
            f"constraints need; use one of {able}"
        )
    return [name]


@cache
def _installed() -> list[str]:
    return [name for name in BACKENDS if name.upper() in cp.installed_solvers()]


def _can_solve(name: str, model: Any) -> bool:
    try:
        model.get_problem_data(name.upper(), solver_opts={})
    except cp.SolverError:
        return False
    return True


def run_backend(model: Any, name: str, max_iter: float, seconds: float) -> tuple[int, bool]:
    """Leave the back end's last iterate in a CVXPY problem, or raise `BackendError`.

    Returns its iteration count, and whether it believes that iterate to be optimal.
    """
    data, chain, inverse = model.get_problem_data(name.upper(), solver_opts={})
    call, own_limit = BACKENDS[name]
    raw, solved = call(data, int(min(max_iter, own_limit)), seconds)
    result = chain.invert(raw, inverse)
    model.unpack(result)
    return int(result.attr["num_iters"]), solved


def call_clarabel(
    data: dict[str, Any],
    max_iter: int,
    seconds: float,
    accuracy: float = ACCURACY,
    step_fraction: float = STEP_FRACTION,
) -> tuple[Any, bool]:
    """Return Clarabel's last iterate on compiled data, and whether it calls that a solution."""
    import clarabel

    options = {
        "max_iter": max_iter,
        "time_limit": seconds,
        "max_step_fraction": step_fraction,
        "tol_gap_abs": accuracy,
        "tol_gap_rel": accuracy,
        "tol_feas": accuracy,
        "tol_infeas_rel": accuracy,
    }
    settings = clarabel_conif.CLARABEL.parse_solver_opts(False, options)
    cones = clarabel_conif.dims_to_solver_cones(data["dims"])
    n = len(data["c"])
    quadratic = sparse.triu(data.get("P", sparse.csc_array((n, n)))).tocsc()
    stop = threading.Event()

    # CVXPY's `solve_via_data` has no place for the callback, without which Ctrl-C must wait.
    def solve() -> Any:
        solver = clarabel.DefaultSolver(quadratic, data["c"], data["A"], data["b"], cones, settings)
        solver.set_termination_callback(lambda _: stop.is_set())
        return solver.solve()

    raw = run_watched(solve, stop.set)
    last = SimpleNamespace(
        status="Solved", x=raw.x, z=raw.z, obj_val=0.0, solve_time=0.0, iterations=raw.iterations
    )
    return last, str(raw.status) in ("Solved", "AlmostSolved")


def _call_ecos(data: dict[str, Any], max_iter: int, seconds: float) -> tuple[Any, bool]:
    """ECOS has no clock, so it ignores `seconds`."""
    interface = ecos_conif.ECOS()

    def solve(steps: int) -> Any:
        options = {"max_iters": steps, "abstol": ACCURACY, "reltol": ACCURACY, "feastol": ACCURACY}
        return run_alone(
            lambda: interface.solve_via_data(data, False, False, options), repeat_ctrl_c
        )

    def quit_early(raw: Any) -> bool:
        """Whether it took no step, though it could have. A Ctrl-C so early may get any flag."""
        return bool(raw["info"]["iter"] == 0 and solve(min(max_iter, 1))["info"]["iter"] > 0)

    while True:
        raw = solve(max_iter)
        flag = raw["info"]["exitFlag"]
        if flag != ECOS_INTERRUPTED and not quit_early(raw):
            break
        forward_ctrl_c()
    raw["info"]["exitFlag"] = ECOS_OPTIMAL
    return raw, interface.STATUS_MAP.get(flag) in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)


def _call_scs(data: dict[str, Any], max_iter: int, seconds: float) -> tuple[Any, bool]:
    import scs

    cones = scs_conif.dims_to_solver_dict(data["dims"])
    arrays = {key: data[key] for key in ("P", "A", "b", "c") if key in data}
    options = {"eps_abs": SCS_ACCURACY, "eps_rel": SCS_ACCURACY, "max_iters": max_iter}
    if seconds < math.inf:
        options["time_limit_secs"] = seconds
    # SCS discards a Ctrl-C while it sets up, and reports one while it solves. So the two steps,
    # which are one in CVXPY's `solve_via_data`, are guarded apart.
    solver = run_alone(lambda: scs.SCS(arrays, cones, verbose=False, **options), keep_handler=True)
    while True:
        raw = run_alone(lambda: solver.solve(warm_start=False), repeat_ctrl_c)
        status = raw["info"]["status_val"]
        if status != scs.SIGINT:
            break
        forward_ctrl_c()
    raw["info"]["status_val"] = scs.SOLVED
    return raw, status == scs.SOLVED


Call = Callable[[dict[str, Any], int, float], tuple[Any, bool]]
#: Each back end in the order of trial, with the iterations after which it stops improving.
BACKENDS: dict[str, tuple[Call, int]] = {
    "clarabel": (call_clarabel, 500),
    "ecos": (_call_ecos, 500),
    "scs": (_call_scs, 50_000),
}
