"""Rows and scores on a CUDA device, against what a user of PyTorch would write instead."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import cvx_trimdre as dre

TALL = ((1_000_000, 20), (1_000_000, 200), (10_000_000, 50))
RIDGE, LASSO = dre.SquaredL2(0.01), dre.L1(0.01)
#: Each family's shapes, penalty and solver.
FAMILIES = {
    "Gaussian": (((2000, 20), *TALL, (200_000, 768), (10_000, 1000)), RIDGE, dre.solve),
    "Gaussian, ℓ1": (TALL, LASSO, dre.solve),
    "Gaussian, subgradient": (TALL, RIDGE, dre.solve_subgradient),
    "Correlated": (TALL[1:], RIDGE, dre.solve),
    "Correlated, ℓ1": (TALL[1:], LASSO, dre.solve),
    "Log-normal": (TALL[2:], RIDGE, dre.solve),
    "Yes/no": (TALL[2:], RIDGE, dre.solve),
}
BATCHES, COPIED = (1000, 1_000_000), (2000, 20_000, 1_000_000)
NU = 0.9


def seconds(*works: Callable[[], Any], repeats: int = 15) -> list[float]:
    """Return each work's median time, after a run that loads the kernels.

    They take turns, since both wait on a host whose speed may drift.
    """
    import torch

    times = np.zeros((1 + repeats, len(works)))
    for turn, k in np.ndindex(times.shape):
        started = time.perf_counter()
        works[k]()
        torch.cuda.synchronize()
        times[turn, k] = time.perf_counter() - started
    return np.median(times[1:], axis=0).tolist()


def samples(n: int, m: int, family: str = "Gaussian") -> tuple[Any, Any]:
    """Return rows in single precision, of which 3% of the first are outliers."""
    import torch

    x = torch.randn(2, n, m, device="cuda", generator=torch.Generator("cuda").manual_seed(0))
    x[0, :, :4] += 0.5
    x[0, : n * 3 // 100, :4] += 4
    if family.startswith("Correlated"):
        x = x.cumsum(2) / torch.arange(1, m + 1, device="cuda").sqrt()
    elif family == "Log-normal":
        x = x.exp()
    elif family == "Yes/no":
        x = (x > 0.5).float()
    return x[0], x[1]


def solved(p: Any, q: Any, penalty: dre.Penalty, solver: Any) -> dre.Solution:
    return solver(dre.Problem(p, q, NU, penalty))


def solved_on_host(p: Any, q: Any, penalty: dre.Penalty, solver: Any) -> dre.Solution:
    return solved(p.cpu().numpy(), q.cpu().numpy(), penalty, solver)


def logistic_regression(p: Any, q: Any) -> None:
    """L-BFGS in single precision, which stops at scikit-learn's default tolerance."""
    import torch
    from torch.nn.functional import softplus

    model = torch.nn.Linear(p.shape[1], 1, device="cuda")
    optimiser = torch.optim.LBFGS(
        model.parameters(), max_iter=100, tolerance_grad=1e-4, line_search_fn="strong_wolfe"
    )

    def loss() -> Any:
        optimiser.zero_grad()
        value = (softplus(-model(p)).mean() + softplus(model(q)).mean()) / 2
        value.backward()
        return value.detach()

    optimiser.step(loss)


def plain_loss(p: Any, q: Any, nu: float) -> Any:
    """The objective for equal weights, with no care for ties or for a share of a row."""
    log_ratios = p - q.logsumexp(0) + np.log(len(q))
    return -log_ratios.topk(int(nu * len(p)), largest=False, sorted=False).values.sum() / len(p)


def differentiate(loss: Any, p: Any, q: Any) -> None:
    loss(p, q, NU).backward()


def gpu() -> None:
    import torch

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print("| Family | Rows a sample | Time | Over logistic regression |\n|---|---|---|---|")
    for family, (shapes, *model) in FAMILIES.items():
        for n, m in shapes:
            p, q = samples(n, m, family)
            ours, peer = seconds(partial(solved, p, q, *model), partial(logistic_regression, p, q))
            cells = f"{n:,} × {m:,} | {1e3 * ours:.0f} ms | {ours / peer:.2f}"
            print(f"| {family} | {cells} |", flush=True)
    for n in BATCHES:
        p, q = (x[:, 0].requires_grad_() for x in samples(n, 1))
        works = (partial(differentiate, loss, p, q) for loss in (dre.trimmed_loss, plain_loss))
        ours, peer = seconds(*works, repeats=50)
        print(f"trimmed_loss, {n:,} scores: {1e3 * ours:.2f} ms, {ours / peer:.1f} times topk's")
    for n in COPIED:
        works = (
            partial(job, *samples(n, 20), RIDGE, dre.solve) for job in (solved, solved_on_host)
        )
        ours, peer = seconds(*works, repeats=5)
        print(f"{n:,} × 20: {ours / peer:.2f} times as long as on a copy on the host")
