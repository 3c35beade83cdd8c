import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from cvx_trimdre import (
    L1,
    Problem,
    RobustDensityRatio,
    TrimmedDensityRatio,
    load,
    plots,
    solve,
    solve_algorithm1,
    solve_path,
)

from instances import gaussians, objective

P, Q = (pd.DataFrame(x, columns=["$\\bad{$", "_b", "c"]) for x in gaussians(m=3))
P.loc[0, "c"] = 1e9


@pytest.mark.parametrize("kind", [RobustDensityRatio, TrimmedDensityRatio])
def test_log_ratios_show_every_row_and_the_threshold(ax, kind):
    model = kind().fit_samples(P, Q)
    assert plots.plot_log_ratios(model, ax) is ax
    aside = model.numerator_outliers_
    assert sum(bar.get_height() for bar in ax.patches) == pytest.approx(2 - aside.mean())
    assert len(ax.collections[0].get_offsets()) == aside.sum() > 0
    assert ax.lines[0].get_xdata()[0] == model.threshold_
    assert np.ptp(ax.get_xlim()) < 30


def test_balance_shows_before_and_after(ax):
    model = RobustDensityRatio().fit_samples(P, Q)
    before, after, whole = (line.get_xdata() for line in plots.plot_balance(model, ax).lines)
    assert sorted(before) == sorted(b.before for b in model.summary().balance)
    assert sorted(whole) == sorted(b.whole for b in model.summary().balance)
    assert sorted(after) == sorted(b.after for b in model.summary().balance)


def test_the_path_has_a_line_per_coefficient(ax):
    path = solve_path(Problem(P[1:], Q, 0.9, L1(1)))
    lines = plots.plot_path(path, ax).lines
    assert sorted(line.get_ydata()[-1] for line in lines) == sorted(path[-1].delta)
    assert len(ax.get_legend().texts) == 3


def test_the_heat_map_is_the_change_matrix(ax):
    model = RobustDensityRatio(features="quadratic").fit_samples(P, Q)
    plots.plot_change_matrix(model, ax, truth=np.eye(3))
    np.testing.assert_array_equal(ax.images[0].get_array(), model.change_matrix_)
    assert len(ax.patches) == 3
    with pytest.raises(ValueError, match="features='quadratic'"):
        plots.plot_change_matrix(RobustDensityRatio().fit_samples(P, Q))


def test_convergence_ends_at_each_solvers_gap(ax):
    problem = Problem(P[1:], Q)
    best, rough = solve(problem), solve_algorithm1(problem, max_iter=3)
    line = plots.plot_convergence([rough, best]).lines[0]
    assert line.get_label() == "algorithm1"
    assert line.get_ydata()[-1] == rough.objective - best.lower_bound
    with pytest.raises(ValueError, match="no solution has a lower bound"):
        plots.plot_convergence({"paper": solve_algorithm1(Problem(P + 30, Q), max_iter=3)}, ax)


def test_iterates_are_drawn_beside_solutions(ax):
    problem = Problem(P[1:], Q)
    best = solve(problem)
    iterates = [share * best.delta for share in (0, 0.9, 0.5, 0.99)]
    values = np.array([objective(problem, iterates[k]) for k in (0, 1, 1, 3)])
    mine, ours = plots.plot_convergence({"mine": iterates, "ours": best}, ax, problem=problem).lines
    np.testing.assert_allclose(mine.get_ydata(), values - best.lower_bound, atol=1e-12)
    assert mine.get_xdata().tolist() == [1, 2, 3, 4]
    assert (ours.get_xdata()[-1], ax.get_xlabel()) == (best.n_iter, "iterations")

    timed = plots.plot_convergence({"mine": {0.1: iterates[0], 0.3: iterates[1]}}, problem=problem)
    assert (timed.lines[0].get_xdata().tolist(), timed.get_xlabel()) == ([0.1, 0.3], "seconds")
    with pytest.raises(TypeError, match="pass their problem="):
        plots.plot_convergence({"mine": iterates, "ours": best})
    with pytest.raises(ValueError, match=r"'mine'\[1\] must be of shape \(3,\)"):
        plots.plot_convergence({"mine": [best.delta, [0, 0]]}, problem=problem)


def test_an_unfitted_estimator_is_refused():
    with pytest.raises(NotFittedError):
        plots.plot_log_ratios(RobustDensityRatio())


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """A saved model whose log ratio steps up by 2 at an age of 45."""
    random = np.random.default_rng(0)
    x = pd.DataFrame(
        {"age": random.integers(18, 80, 4000), "town": random.choice(["a", "b"], 4000)}
    )
    in_p = random.random(4000) < np.where(x.age > 45, 0.731, 0.269)
    path = tmp_path_factory.mktemp("models") / "model.json"
    RobustDensityRatio().fit_samples(x[in_p], x[~in_p]).save(path)
    return load(path)


def test_the_shape_of_a_loaded_model_is_the_true_step(loaded, ax):
    (panel,) = plots.plot_shape(loaded, ax)
    age, log_ratio = panel.lines[0].get_data()
    assert log_ratio[age > 46].mean() - log_ratio[age < 45].mean() == pytest.approx(2, abs=0.2)


def test_the_weighted_distribution_of_a_loaded_model_follows_the_numerators(loaded, ax):
    age, town = plots.plot_distributions(loaded, ax)
    numerator, denominator, weighted = (patch.get_data().values for patch in age.patches)
    assert np.abs(numerator - weighted).sum() < 0.15 < 0.6 < np.abs(numerator - denominator).sum()
    assert [label.get_text() for label in town.get_yticklabels()] == ["a", "b"]
    with pytest.raises(ValueError, match="no column 'pay'"):
        plots.plot_distributions(loaded, columns=["pay"])
