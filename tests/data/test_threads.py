"""Calls from several threads leave the process's settings as they were."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from cvx_trimdre import L1, Problem, RobustDensityRatio, solve, solve_reference
from cvx_trimdre.data.threads import blas_threads_released

from instances import gaussians


def thread_counts():
    return [library["num_threads"] for library in threadpool_info()]


def test_a_limit_is_lifted_though_another_threads_call_outlasts_it():
    before, first, second = thread_counts(), blas_threads_released(), blas_threads_released()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        assert other.submit(second.__enter__).result() == 1
        assert 1 in thread_counts()
        first.__exit__(None, None, None)
        other.submit(second.__exit__, None, None, None).result()
    assert thread_counts() == before


def test_solves_in_threads_change_no_setting():
    tall, small = (Problem(*gaussians(n=n), 0.9, L1(0.05)) for n in (60_000, 100))
    calls = [lambda: solve(tall), lambda: solve_reference(small)]
    expected = [call().objective for call in calls]  # Imports may add filters of their own.
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = thread_counts(), list(warnings.filters)
        assert list(pool.map(lambda call: call().objective, calls * 4)) == pytest.approx(
            expected * 4
        )
        assert (thread_counts(), warnings.filters) == before


def test_a_nested_call_gets_the_threads_that_blas_had():
    with threadpool_limits(2):
        before = thread_counts()
        with blas_threads_released() as outer:
            with blas_threads_released() as inner:
                assert inner == outer > 1
            assert 1 in thread_counts()
        assert thread_counts() == before


def test_a_tall_fit_that_fails_gives_blas_its_threads_back():
    with threadpool_limits(2):
        before = thread_counts()
        with pytest.raises(ValueError, match="penalty must be"):
            RobustDensityRatio(penalty="strong").fit_samples(*gaussians(n=60_000))
        assert thread_counts() == before


def test_a_thread_that_outlives_the_main_one_can_solve():
    script = """
import threading, numpy as np
from cvx_trimdre import Problem, solve
rows = np.random.default_rng(0).normal(size=(2, 150_000, 4))
solve(Problem(*rows))
def work():
    threading.main_thread().join()
    print(solve(Problem(*rows)).converged)
threading.Thread(target=work).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True"]
