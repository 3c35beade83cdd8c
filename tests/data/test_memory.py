"""The memory guard: what it sees of the limits, and its estimates beside the measured peaks."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import cvx_trimdre as dre
from cvx_trimdre import L1, Problem, RobustDensityRatio, SquaredL2, TrimmedDensityRatio
from cvx_trimdre.data import memory

pytestmark = pytest.mark.filterwarnings("ignore::cvx_trimdre.OverlapWarning")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's limits")


def rows(n, m, gaps=0.0, n_p=None):
    rng = np.random.default_rng(0)
    p, q = rng.normal(0.3 / m**0.5, size=(n_p or n, m)), rng.normal(size=(n, m))
    for x in (p, q):
        x[rng.random(len(x)) < gaps, 0] = np.nan
    return p, q


def levels(n, count):
    rng = np.random.default_rng(0)
    return [
        pd.DataFrame({"z": pd.Categorical(rng.integers(count, size=n)), "x": rng.normal(s, size=n)})
        for s in (0, 0.2)
    ]


def bent(n, m):
    """Samples that differ in a spread and in a product, and so get terms."""
    p, q = rows(n, m)
    p[:, 0] *= 0.7
    p[:, 1] = 0.8 * p[:, 1] + 0.4 * p[:, 2]
    return p, q


def robust(features="linear"):
    return RobustDensityRatio(features=features).fit_samples


def trimmed(features="linear"):
    return TrimmedDensityRatio(penalty=SquaredL2(0.01), features=features).fit_samples


def solved_by(solver, **options):
    return lambda p, q: solver(Problem(p, q, 0.9, SquaredL2(0.1)), **options)


WORK = {
    "linear with gaps": (lambda: rows(60_000, 30, 0.01), robust()),
    "terms": (lambda: bent(30_000, 8), robust("auto")),
    "wide": (lambda: rows(1500, 100), robust("auto")),
    "products": (lambda: rows(15_000, 12), robust("quadratic")),
    "products with gaps": (lambda: rows(15_000, 12, 0.5), robust("quadratic")),
    "kernels in folds": (lambda: rows(8000, 3, n_p=150), robust("rbf")),
    "few levels": (lambda: levels(50_000, 30), robust()),
    "1,500 levels": (lambda: levels(100_000, 1500), robust()),
    "trimmed kernels": (lambda: rows(20_000, 3, n_p=200), trimmed("rbf")),
    "tall": (lambda: rows(400_000, 3), solved_by(dre.solve)),
}


@pytest.mark.parametrize("name", WORK)
def test_the_estimate_covers_the_peak_and_is_under_three_times_it(name, monkeypatch):
    asked, (make, work) = [], WORK[name]
    samples = make()
    work(*(x[:300] for x in rows(300, 2)))  # Imports are no part of the peak.
    monkeypatch.setattr(memory, "fits", lambda n: asked.append(memory.peak_bytes(n)) or True)
    tracemalloc.start()
    work(*samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= max(asked) <= 3 * peak


def python(code):
    command = [sys.executable, "-c", "import numpy as np, cvx_trimdre as dre\n" + code]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@linux_only
def test_the_estimate_covers_the_peak_of_cvxpy_and_its_back_end():
    ratio = python("""
import psutil
from cvx_trimdre.data import memory
asked = []
memory.fits = lambda n: asked.append(memory.peak_bytes(n)) or True
def solved(n):
    p, q = np.random.default_rng(0).normal(size=(2, n, 10))
    dre.solve_reference(dre.Problem(p + 0.3, q, 0.9, dre.SquaredL2(0.1)))
solved(50)
before = psutil.Process().memory_info().rss
solved(10_000)
peak = 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print(max(asked) / (peak - before))
""")
    assert 1 <= float(ratio) <= 3


@linux_only
def test_under_a_cap_of_4_gb_a_large_fit_is_refused_before_its_features_exist():
    output = python("""
import resource, tracemalloc
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))
p, q = np.random.default_rng(0).normal(size=(2, 150_000, 2))
model = dre.RobustDensityRatio(features="rbf")
tracemalloc.start()
try:
    model.fit_samples(p, q)
except dre.ProblemTooLargeError as error:
    print(tracemalloc.get_traced_memory()[1], error)
""")
    assert "Fitting 1,000 features of 300,000 rows needs about 5.0 GB" in output
    assert int(output.split()[0]) < 50e6


@pytest.mark.parametrize("controller", memory.CONTROLLERS)
def test_the_limit_of_a_container_or_of_its_parent_counts(controller, tmp_path, monkeypatch):
    limit, usage, prefix = memory.CONTROLLERS[controller]
    for group, allowed in {"pod": 9000, "pod/own": "max"}.items():
        (folder := tmp_path / controller / group).mkdir(parents=True)
        (folder / limit).write_text(f"{allowed}\n")
        (folder / usage).write_text("5000\n")
        caches = f"{prefix}active_file 700\n{prefix}inactive_file 300\n"
        (folder / "memory.stat").write_text(f"anon 4000\n{caches}")
    (tmp_path / "cgroup").write_text(f"3:cpu:/\n0:{controller}:/pod/own\n")
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    assert memory.free_bytes() == 5000


def test_a_hard_problem_with_no_room_for_interior_points_is_solved_without(monkeypatch):
    interior_points = "cvx_trimdre.solvers.newton.interior_point.solver"
    monkeypatch.setattr(f"{interior_points}.fits", lambda n_floats: False)
    monkeypatch.setattr(f"{interior_points}.minimise", None)
    p, q = rows(60, 2)
    kernels = dre.RBFFeatures().fit(p).transform
    assert dre.solve(Problem(kernels(p), kernels(q), 0.9, L1(1e-3))).converged
