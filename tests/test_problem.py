import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cvx_trimdre import (
    L1,
    ElasticNet,
    GroupLasso,
    Problem,
    ProblemTooLargeError,
    SquaredL2,
    solve,
)

from instances import gaussians, objective, penalties

P, Q = gaussians(m=3)
NAMES = ["age", "pay", "kids"]


def spoiled(value, dtype=float):
    rows = P.astype(dtype)
    rows[[17, 40], 1] = value
    return rows


@pytest.mark.parametrize("name", penalties(3))
@pytest.mark.parametrize("nu", [0.07, 0.5, 0.873, 1])
def test_objective_follows_the_formula(name, nu):
    problem, delta = Problem(P, Q, nu, penalties(3)[name]), np.array([0.2, -0.1, 0.05])
    assert problem.objective(delta) == pytest.approx(objective(problem, delta), abs=1e-14)
    assert problem.objective(np.zeros(3)) == 0


def test_objective_is_infinite_outside_the_ball():
    assert Problem(P, Q, penalty=L1(0, radius=1)).objective([1, 0.001, 0]) == np.inf


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        (spoiled(np.nan), ValueError, r"NaN in column 1 \(2 rows, first at row 17\)"),
        (spoiled(np.nan, np.float32), ValueError, "NaN in column 1"),
        (spoiled(-np.inf), ValueError, "Inf .* in column 1"),
        (spoiled(1e200), ValueError, "values beyond .* in column 1"),
        (np.ma.masked_invalid(spoiled(np.nan)), ValueError, "masked values in column 1.*row 17"),
        (list(np.ma.masked_invalid(spoiled(np.nan))), ValueError, "masked values in column 1"),
        ([[10**400, 1, 1]], ValueError, "values beyond"),
        (spoiled("3.5", object), TypeError, r"text in column 1 \('3.5' at row 17\)"),
        (spoiled("n/a", object).tolist(), TypeError, r"text in column 1 \('n/a' at row 17\)"),
        (spoiled(None, object), TypeError, "NoneType value in column 1"),
        (P + 0j, TypeError, "complex value in column 0"),
        (np.zeros((5, 3), "datetime64[ns]"), TypeError, "datetime64 value"),
        (pd.DataFrame(spoiled(np.nan), columns=NAMES), ValueError, "NaN in column 'pay'"),
        (pd.DataFrame(spoiled(np.nan), columns=NAMES, dtype="Float64"), TypeError, "column 'pay'"),
        (pd.DataFrame(P, columns=["a", "b", "a"]), ValueError, "more than one column named 'a'"),
        (sparse.csr_array(spoiled(np.nan)), ValueError, "NaN in column 1 .*row 17"),
        (np.empty((0, 3)), ValueError, "is empty"),
        ([], ValueError, "is empty"),
        ([[1, 2, 3], [4, 5]], ValueError, "equal length"),
        (np.ones((2, 3, 3)), ValueError, "one or two dimensions"),
        (None, ValueError, "one or two dimensions"),
    ],
)
@pytest.mark.parametrize("side", ["numerator", "denominator"])
def test_bad_rows_are_named(side, rows, error, message):
    with pytest.raises(error, match=f"{side} .*{message}"):
        Problem(**{"numerator": P, "denominator": Q, side: rows})


@pytest.mark.parametrize("nu", [0, -0.1, 1.01, 90, np.nan, "0.9", None, True])
def test_bad_nu_explains_that_it_is_the_share_kept(nu):
    with pytest.raises((TypeError, ValueError), match=r"nu must .*share of numerator rows kept"):
        Problem(P, Q, nu)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: L1(-1), "lam must be at least 0"),
        (lambda: SquaredL2(np.nan), "lam must"),
        (lambda: SquaredL2(np.inf), "lam must"),
        (lambda: L1("0.1"), "lam must be a real number"),
        (lambda: L1(1, weights=[1, 1]), "weights has 2 entries.* 3 columns"),
        (lambda: L1(1, weights=[1, -1, 1]), "weights must be at least 0, but column 1"),
        (lambda: L1(1, weights=[1, np.nan, 1]), "weights has NaN"),
        (lambda: L1(1, radius=0), "radius must be greater than 0"),
        (lambda: ElasticNet(1, 1.5), "l1_ratio must"),
        (lambda: GroupLasso(1, [0, 1]), "groups has 2 entries"),
        (lambda: GroupLasso(1, [[0, 1], [2]]), "groups must be a flat sequence"),
        (lambda: GroupLasso(1, [0, np.nan, 1]), "groups has NaN"),
        (lambda: "l1", "penalty must be"),
        (lambda: L1, "penalty must be"),
    ],
)
def test_bad_penalties_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Problem(P, Q, penalty=build())


def test_columns_must_match():
    with pytest.raises(ValueError, match="numerator has 3 columns and denominator has 2"):
        Problem(P, Q[:, :2])
    with pytest.raises(ValueError, match=r"only denominator has \['x'\].*numerator has \['kids'\]"):
        Problem(pd.DataFrame(P, columns=NAMES), pd.DataFrame(Q, columns=["age", "pay", "x"]))


def test_frames_are_matched_by_name():
    p, q = pd.DataFrame(P, columns=NAMES), pd.DataFrame(Q, columns=NAMES)[NAMES[::-1]]
    solution = solve(Problem(p, q))
    np.testing.assert_allclose(solution.delta, solve(Problem(P, Q)).delta)
    np.testing.assert_allclose(solution.log_ratio(q), solution.log_ratio(Q))


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(bool),
        lambda x: np.ma.masked_array(x, mask=False),
        lambda x: pd.DataFrame(x).astype({0: bool, 1: "Int64"}),
    ],
)
def test_ordinary_input(convert):
    p, q, delta = (P > 0) * 1.0, (Q > 0) * 1.0, [0.3, 0.2, -1]
    assert Problem(convert(p), convert(q)).objective(delta) == Problem(p, q).objective(delta)


def test_a_vector_is_rows_of_one_feature():
    assert Problem(P[:, 0], Q[:, 0]).numerator.shape == (len(P), 1)


def test_a_problem_is_read_only_and_detached_from_small_input():
    p = P.copy()
    problem = Problem(p, Q)
    p[:] = np.nan
    np.testing.assert_array_equal(problem.numerator, P)
    with pytest.raises(ValueError, match="read-only"):
        problem.numerator[0, 0] = 1
    with pytest.raises(ValueError, match="read-only"):
        problem.centre[0] = 1
    with pytest.raises(AttributeError):
        problem.nu = 0.5


def test_problems_and_solutions_can_be_pickled():
    problem = Problem(P, Q, penalty=L1(0.01, weights=[1, 2, 3]))
    solution = solve(problem)
    problem_again, solution_again = pickle.loads(pickle.dumps((problem, solution)))
    assert problem_again.objective(solution.delta) == solution.objective
    np.testing.assert_array_equal(solution_again.log_ratio(P), solution.log_ratio(P))


@pytest.mark.parametrize(
    "rows", [sparse.csr_array((2, 10**12)), np.broadcast_to(np.ones(1), (10**12, 1))]
)
def test_a_problem_that_cannot_fit_in_memory_is_refused(rows):
    with pytest.raises(ProblemTooLargeError, match="GB of memory"):
        Problem(rows, rows)


def test_values_labelled_in_another_order_are_refused():
    p, q = (pd.DataFrame(x, columns=NAMES) for x in (P, Q))
    ordered = pd.Series([0.0, 1, 1], index=NAMES)
    assert Problem(p, q, penalty=L1(1, ordered)).objective(ordered) > 0
    for attempt in (
        lambda x: Problem(p, q, penalty=L1(1, x)),
        lambda x: Problem(p, q, penalty=GroupLasso(1, x)),
        lambda x: Problem(p, q).objective(x),
        lambda x: solve(Problem(p, q), start=x),
    ):
        with pytest.raises(ValueError, match="reindex it"):
            attempt(ordered[::-1])


@pytest.mark.parametrize("penalty", [L1, GroupLasso])
def test_a_misspelt_label_is_refused_and_a_default_index_is_positions(penalty):
    p, q = (pd.DataFrame(x, columns=NAMES) for x in (P, Q))
    with pytest.raises(ValueError, match=r"only penalty has \['pya'\].*columns have \['pay'\]"):
        Problem(p, q, penalty=penalty(1, pd.Series({"pya": 0, "age": 1, "kids": 1})))
    values = [
        Problem(p, q, penalty=penalty(1, x)).objective([1, 2, 3])
        for x in (pd.Series([0, 1, 1]), [0, 1, 1])
    ]
    assert values[0] == values[1]


def test_feature_names_name_the_columns_of_arrays():
    problem = Problem(P, Q, feature_names=NAMES)
    solution, frame = solve(problem), pd.DataFrame(P, columns=NAMES)
    np.testing.assert_array_equal(solution.log_ratio(frame[NAMES[::-1]]), solution.log_ratio(P))
    for names in (NAMES[:2], "abc", 3, set(NAMES), ["a", "a", "b"]):
        with pytest.raises(ValueError, match="feature_names must be 3 different names"):
            Problem(P, Q, feature_names=names)
