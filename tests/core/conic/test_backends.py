import subprocess
import sys
import threading

import pytest

from cvx_trimdre import ConvergenceError, Problem, solve_reference
from cvx_trimdre.core.conic.backends import choose
from cvx_trimdre.core.conic.guards import run_watched

from instances import gaussians

PROBLEM = Problem(*gaussians(n=60))
IN_THREADS = """
import signal, threading
from concurrent.futures import ThreadPoolExecutor
import cvx_trimdre as c
from cvx_trimdre.core.conic.backends import choose

signal.signal(signal.SIGINT, signal.default_int_handler)
problem = c.Problem(*c.datasets.make_outlier_setting(100, 3)[:2])
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda name: c.solve_reference(problem, name), choose(None)[1:2] * 12))
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print("heard")

def late():
    threading.main_thread().join()
    print(all(c.solve_reference(problem, name).converged for name in choose(None)))

threading.Thread(target=late).start()
"""


def test_threads_leave_ctrl_c_working_and_may_outlive_the_main_one():
    done = subprocess.run([sys.executable, "-c", IN_THREADS], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["heard", "True"], "")


@pytest.mark.parametrize("backend", choose(None))
@pytest.mark.parametrize("max_iter", [1, 3])
def test_a_back_end_that_stops_early_prints_nothing(backend, max_iter, capfd):
    with pytest.raises(ConvergenceError, match="max_iter"):
        solve_reference(PROBLEM, backend, max_iter=max_iter)
    assert capfd.readouterr() == ("", "")


def test_a_back_ends_own_error_and_printing_stay_inside(monkeypatch, capfd):
    class Panic(BaseException):
        pass

    def panic(*args, **options):
        raise Panic

    def fail(*args, **options):
        print("ERROR: init_lin_sys_work failure")
        raise ValueError("ScsWork allocation error!")

    monkeypatch.setattr("clarabel.DefaultSolver", panic)
    monkeypatch.setattr("scs.SCS", fail)
    for backend in ("clarabel", "scs"):
        with pytest.raises(ConvergenceError, match="found no certificate"):
            solve_reference(PROBLEM, backend)
    assert capfd.readouterr() == ("", "")


def test_ctrl_c_while_the_thread_starts_still_stops_the_work(monkeypatch):
    start, running, stopped = threading.Thread.start, threading.Event(), threading.Event()

    def interrupted_start(thread):
        start(thread)
        running.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted_start)
    with pytest.raises(KeyboardInterrupt):
        run_watched(lambda: running.set() or stopped.wait(30), stopped.set)
    assert stopped.is_set()


def test_ctrl_c_that_ecos_hears_before_its_first_step_is_passed_on(monkeypatch):
    ecos, first = pytest.importorskip("ecos"), [{"max_iters": 0}]
    solve = ecos.solve

    def stopped_at_first(*args, **options):  # ECOS leaves by the same path as for a Ctrl-C.
        return solve(*args, **options | (first.pop() if first else {}))

    def forward():
        raise KeyboardInterrupt

    monkeypatch.setattr(ecos, "solve", stopped_at_first)
    monkeypatch.setattr("cvx_trimdre.core.conic.backends.forward_ctrl_c", forward)
    with pytest.raises(KeyboardInterrupt):
        solve_reference(PROBLEM, "ecos")
    assert solve_reference(PROBLEM, "ecos").converged
