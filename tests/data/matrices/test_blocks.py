"""Calls from several threads leave the process's settings as they were."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from cvx_trimdre import L1, Problem, solve, solve_reference
from cvx_trimdre.data.matrices.blocks import blas_threads_released

from instances import gaussians


def thread_counts():
    return [library["num_threads"] for library in threadpool_info()]


def test_limits_that_overlap_without_nesting_are_lifted_by_the_last():
    with threadpool_limits(3):
        before = thread_counts()
        first, second = blas_threads_released(), blas_threads_released()
        assert (first.__enter__(), second.__enter__()) == (3, 3)
        first.__exit__(None, None, None)
        assert 1 in thread_counts()
        second.__exit__(None, None, None)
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
