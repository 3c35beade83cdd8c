"""Calls to the conic solvers: accurate enough to certify, and stopped by Ctrl-C.

Each is handed CVXPY's compiled data and reports its last iterate as solved, whatever its own
status. The certificate judges that iterate, and often accepts one that the back end gave up on.
"""

from __future__ import annotations

import math
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
from scipy import sparse

#: Looser tolerances leave gaps above 1e-7.
ACCURACY = 1e-11
ECOS_INTERRUPTED = -4


def choose(backend: object) -> list[str]:
    """Return the back ends to try, in order."""
    installed = [name for name in BACKENDS if name.upper() in cp.installed_solvers()]
    if backend is None:
        return installed
    if not isinstance(backend, str) or backend.lower() not in BACKENDS:
        raise ValueError(f"backend must be one of {list(BACKENDS)} or None, not {backend!r}")
    name = backend.lower()
    if name not in installed:
        raise ValueError(
            f"backend {name!r} is not installed; `pip install {name}`, or use one of {installed}"
        )
    return [name]


def run_backend(model: Any, name: str, max_iter: float, seconds: float) -> int:
    """Leave the back end's last iterate in a CVXPY problem, and return its iteration count."""
    data, chain, inverse = model.get_problem_data(name.upper(), solver_opts={})
    call, own_limit = BACKENDS[name]
    result = chain.invert(call(data, int(min(max_iter, own_limit)), seconds), inverse)
    model.unpack(result)
    return int(result.attr["num_iters"])


def _clarabel(data: dict[str, Any], max_iter: int, seconds: float) -> Any:
    import clarabel

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_iter, settings.time_limit = False, max_iter, seconds
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = ACCURACY
    settings.max_step_fraction = 0.8  # Longer steps stall at the exponential cones' edge.
    dims, n = data["dims"], len(data["c"])
    cones = [
        clarabel.ZeroConeT(dims.zero),
        clarabel.NonnegativeConeT(dims.nonneg),
        *map(clarabel.SecondOrderConeT, dims.soc),
        *[clarabel.ExponentialConeT()] * dims.exp,
    ]
    quadratic = sparse.triu(data.get("P", sparse.csc_array((n, n)))).tocsc()
    solver = clarabel.DefaultSolver(quadratic, data["c"], data["A"], data["b"], cones, settings)
    stop = threading.Event()
    solver.set_termination_callback(lambda _: stop.is_set())
    try:
        raw = _watched(solver.solve, stop.set)
    finally:
        solver.unset_termination_callback()
    return SimpleNamespace(
        status="Solved", x=raw.x, z=raw.z, obj_val=0.0, solve_time=0.0, iterations=raw.iterations
    )


def _ecos(data: dict[str, Any], max_iter: int, seconds: float) -> Any:
    """ECOS has no clock, so it ignores `seconds`."""
    import ecos

    dims = data["dims"]
    cones = {"l": dims.nonneg, "q": dims.soc, "e": dims.exp}
    tolerances = dict.fromkeys(["abstol", "reltol", "feastol"], ACCURACY)
    g = sparse.csc_matrix(data["G"])
    options = {"verbose": False, "max_iters": max_iter, **tolerances}
    raw = _watched(lambda: ecos.solve(data["c"], g, data["h"], cones, **options), _repeat_ctrl_c)
    if raw["info"]["exitFlag"] == ECOS_INTERRUPTED:
        raise KeyboardInterrupt
    raw["info"]["exitFlag"] = 0
    return raw


def _scs(data: dict[str, Any], max_iter: int, seconds: float) -> Any:
    import scs

    dims = data["dims"]
    cones = {"z": dims.zero, "l": dims.nonneg, "q": dims.soc, "ep": dims.exp}
    arrays = {key: sparse.csc_matrix(data[key]) for key in "PA" if key in data}
    arrays |= {"b": data["b"], "c": data["c"]}
    options = {"eps_abs": 100 * ACCURACY, "eps_rel": 100 * ACCURACY, "max_iters": max_iter}
    if seconds < math.inf:
        options["time_limit_secs"] = seconds
    # SCS discards a Ctrl-C while it sets up, and reports one while it solves.
    solver = _watched(lambda: scs.SCS(arrays, cones, verbose=False, **options), keep_handler=True)
    raw = solver.solve()
    if raw["info"]["status_val"] == scs.SIGINT:
        raise KeyboardInterrupt
    raw["info"]["status_val"] = scs.SOLVED
    return raw


def _watched(
    work: Callable[[], Any], stop: Callable[[], None] | None = None, *, keep_handler: bool = False
) -> Any:
    """Do compiled work in a thread, so that this one can hear Ctrl-C and call `stop`.

    `keep_handler` takes the signal back from work that would catch and discard it.
    """
    handler = signal.getsignal(signal.SIGINT)
    keep_handler &= handler is not None and threading.current_thread() is threading.main_thread()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        try:
            while not wait([future], timeout=0.01).done:
                if keep_handler:
                    signal.signal(signal.SIGINT, handler)
        except KeyboardInterrupt:
            while stop is not None and not wait([future], timeout=0.01).done:
                stop()
            raise
    return future.result()


def _repeat_ctrl_c() -> None:
    """Pass on a Ctrl-C that came while ECOS was setting up, before it began to listen."""
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


#: Each back end in the order of trial, with the iterations after which it stops improving.
BACKENDS = {"clarabel": (_clarabel, 500), "ecos": (_ecos, 500), "scs": (_scs, 50_000)}
