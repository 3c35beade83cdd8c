"""The keywords and manners that all solvers share."""

import pickle
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from cvx_trimdre import (
    L1,
    ConvergenceError,
    Problem,
    ProblemTooLargeError,
    SquaredL2,
    solve,
    solve_algorithm1,
    solve_newton,
    solve_reference,
    solve_subgradient,
)
from cvx_trimdre.core.conic.backends import choose

from instances import assert_optimal, gaussians

PROBLEM = Problem(*gaussians(m=8), 0.9, L1(0.02))
FAST = [solve_subgradient, solve_newton, solve]
CERTIFIED = [*FAST, solve_reference]


@pytest.mark.parametrize("solver", CERTIFIED)
@pytest.mark.parametrize("budget", [{"max_iter": 1}, {"time_limit": 1e-9}])
def test_a_spent_budget_raises_unless_strict_is_off(solver, budget):
    with pytest.raises(ConvergenceError, match=f"gap is .*tol is 1e-07.*{next(iter(budget))}") as e:
        solver(PROBLEM, **budget)
    assert not pickle.loads(pickle.dumps(e.value)).solution.converged
    solution = solver(PROBLEM, strict=False, **budget)
    assert not solution.converged
    assert solution.lower_bound < solve(PROBLEM).objective < solution.objective
    assert solution.objective == PROBLEM.objective(solution.delta)


@pytest.mark.parametrize("solver", CERTIFIED)
@pytest.mark.parametrize("tol", [1e-3, 1e-10])
def test_tol_is_met(solver, tol):
    assert_optimal(PROBLEM, solver(PROBLEM, tol=tol), tol)


@pytest.mark.parametrize("solver", [*CERTIFIED, solve_algorithm1])
def test_runs_are_silent_repeatable_and_recorded(solver, capfd):
    first, second = solver(PROBLEM), solver(PROBLEM)
    np.testing.assert_array_equal(first.delta, second.delta)
    assert capfd.readouterr() == ("", "")
    _, seconds, objectives, bounds = np.array(first.history).T
    assert np.all(np.diff(seconds) >= 0)
    assert np.all(np.diff(objectives) <= 0)
    assert bounds.max() <= objectives.min() + 1e-10
    assert first.lam == 0.02
    with pytest.raises(ValueError, match="read-only"):
        first.delta[0] = 1


@pytest.mark.parametrize("solver", FAST)
def test_a_good_start_saves_steps_and_a_bad_one_does_no_harm(solver):
    cold = solver(PROBLEM)
    assert solver(PROBLEM, start=cold).n_iter < cold.n_iter
    assert_optimal(PROBLEM, solver(PROBLEM, start=np.full(8, 1e100)))
    assert_optimal(PROBLEM, solver(PROBLEM, start=solve(Problem(*gaussians(n=50, m=8)))))


@pytest.mark.parametrize("solver", [*FAST, solve_algorithm1])
def test_progress_shows_the_gap(solver, capsys):
    solution = solver(PROBLEM, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert f"gap {solution.gap:.1e}" in err


@pytest.mark.parametrize("solver", [*CERTIFIED, solve_algorithm1])
@pytest.mark.parametrize(
    "option", [{"tol": 0}, {"tol": np.nan}, {"max_iter": 0}, {"max_iter": 1.5}, {"time_limit": -1}]
)
def test_bad_options_are_named(solver, option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        solver(PROBLEM, **option)


@pytest.mark.parametrize("solver", [*CERTIFIED, solve_algorithm1])
def test_only_a_problem_is_accepted(solver):
    with pytest.raises(TypeError, match="must be a Problem"):
        solver(np.ones((3, 3)))


def test_the_subgradient_solver_refuses_a_metric_that_cannot_fit():
    rows = np.ones((2, 500_000))
    with pytest.raises(ProblemTooLargeError, match="use solve_newton"):
        solve_subgradient(Problem(rows, rows, penalty=SquaredL2(1)))


ENDLESS = """
import signal
import numpy as np
import cvx_trimdre as c
from cvx_trimdre.core.conic import backends

signal.signal(signal.SIGINT, signal.default_int_handler)
for name, (call, limit) in backends.BACKENDS.items():
    announced = lambda *args, call=call: print(flush=True) or call(*args)
    backends.BACKENDS[name] = announced, limit
p, q = np.random.default_rng(0).normal(size={shape})
problem = c.Problem(p + 0.1, q)
try:
    {call}
except KeyboardInterrupt:
    raise SystemExit(42)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize(
    "call",
    [
        *(f"c.solve_reference(problem, {name!r})" for name in [None, *choose(None)[1:]]),
        "print(flush=True); c.solve_algorithm1(problem, max_iter=10**9)",
    ],
)
@pytest.mark.parametrize("delay", [0.08, 1], ids=["in set-up", "later"])
def test_ctrl_c_stops_a_solve(call, delay):
    shape = (2, 4000, 30) if "scs" in call else (2, 8000, 60)  # SCS is slow to set up, and to end.
    command = [sys.executable, "-c", ENDLESS.format(call=call, shape=shape)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            time.sleep(delay)
            child.send_signal(signal.SIGINT)
            assert child.wait(timeout=60) == 42
        finally:
            child.kill()
