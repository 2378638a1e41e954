from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from optloom.problems import InputError, Problem
from optloom.problems.compiled import Rosenbrock
from optloom.problems.suites import resolve_budget
from scipy.optimize import LinearConstraint, NonlinearConstraint, rosen

BOX = [(-5, 5)] * 2
POINTS = np.array([[1.0, 2.0], [3.0, -4.0], [0.0, 0.5]])
POINTS.flags.writeable = False


@pytest.mark.parametrize(
    "value", [2, 2.0, np.float32(2), np.int8(2), np.array(2.0), np.array([[2.0]]), [2], Fraction(2), Decimal(2)]
)
def test_any_single_number_is_a_cost(value):
    values = Problem(lambda x: value, BOX).evaluate(POINTS)
    assert values.tolist() == [[2.0]] * 3
    assert values.dtype == np.float64 and values.flags.c_contiguous


def test_torch_values_that_track_gradients():
    import torch

    weight = torch.tensor(2.0, requires_grad=True)
    for vectorized in (False, True):
        problem = Problem(lambda x: weight * torch.tensor(x).sum(-1), BOX, vectorized=vectorized)
        assert problem.evaluate(POINTS).ravel().tolist() == [6, -2, 1]


@pytest.mark.parametrize("value", [np.nan, np.ma.masked])
def test_missing_values_are_nan(value):
    assert np.isnan(Problem(lambda x: value, BOX).evaluate(POINTS)).all()


@pytest.mark.parametrize(
    ("value", "said"),
    [(None, "None"), ("1.5", "'1.5'"), (1j, "complex"), ({"f": 1}, "dict"), ([1, 2], r"\(2,\)"), ((1, [2]), "tuple")],
)
def test_other_values_are_errors_that_say_what_came(value, said):
    with pytest.raises(InputError, match=said):
        Problem(lambda x: value, BOX).evaluate(POINTS)


@pytest.mark.parametrize("fun", [np.sum, lambda x: x.sum(axis=0), lambda x: x, lambda x: [None] * 3])
def test_a_vectorized_objective_must_return_a_cost_per_row(fun):
    with pytest.raises(InputError, match="must return"):
        Problem(fun, BOX, vectorized=True).evaluate(POINTS)


@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.parametrize("vectorized", [False, True])
def test_overwriting_the_argument_and_reusing_the_output_have_no_effect(vectorized, constrained):
    buffer = np.empty(3 if vectorized else 1)

    def careless(x):
        buffer[:] = x.sum(axis=-1)
        x[:] = 99
        return buffer

    problem = Problem(careless, BOX, vectorized=vectorized, constraints=[careless] * 2 * constrained)
    values = problem.evaluate(POINTS)
    problem.evaluate(-POINTS)
    assert values.T.tolist() == [[3, -1, 0.5]] * (1 + 2 * constrained)


@pytest.mark.parametrize("constraints", [None, lambda x: x])
@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt, StopIteration])
def test_an_exception_carries_the_finished_rows(failure, constraints):
    def failing(x):
        if x[0] == 0:
            raise failure
        return x[0]

    with pytest.raises(failure) as raised:
        Problem(failing, BOX, constraints=constraints).evaluate(POINTS)
    assert raised.value.optloom_values.tolist() == ([[1, 1, 2], [3, 3, -4]] if constraints else [[1], [3]])


def test_every_form_of_constraint_is_feasible_from_zero_up():
    constraints = [
        lambda x: x[0] - 1,
        {"type": "ineq", "fun": lambda x, limit: limit - x, "args": (10,)},
        NonlinearConstraint(lambda x: x @ x, 1, 9),
        LinearConstraint([[1, 1], [1, -1]], [0, -np.inf], [np.inf, 2]),
    ]
    problem = Problem(lambda x, factor: factor * x[0], BOX, args=7, constraints=constraints)
    assert problem.evaluate(POINTS[:2]).tolist() == [[7, 0, 9, 8, 4, 4, 3, 3], [21, 2, 7, 14, 24, -16, -1, -5]]


def test_an_equality_is_two_adjacent_values():
    constraints = [{"type": "eq", "fun": lambda x: x - 1}, NonlinearConstraint(lambda x: x, [0, 3], [9, 3])]
    values = Problem(sum, BOX, constraints=constraints).evaluate(POINTS[:1])[0, 1:]
    assert np.allclose(values, [1e-6, 1e-6, 1 + 1e-6, 1e-6 - 1, 1, 8, 1e-6 - 1, 1 + 1e-6], rtol=1e-12, atol=0)


def test_scipy_constraints_get_single_points_beside_a_vectorized_objective():
    constraints = [lambda x: x[:, ::-1], {"type": "ineq", "fun": lambda x: x[1]}]
    problem = Problem(lambda x: x[:, 0], BOX, vectorized=True, constraints=constraints)
    assert problem.evaluate(POINTS[:2]).tolist() == [[1, 2, 1, 2], [3, -4, 3, -4]]


@pytest.mark.parametrize(
    ("constraint", "cause"),
    [
        (NonlinearConstraint(sum, np.inf, np.inf), "same finite number"),
        (NonlinearConstraint(sum, 2, 1), "below"),
        (NonlinearConstraint(sum, [0, 0], 1), "2 limits"),
        ({"fun": sum}, "must look like"),
        (LinearConstraint([[1, 1, 1]], 0), "3 columns"),
        ("x > 0", "not str"),
        (lambda x: x[x > 0], "returned 1 values, after 2"),
        (lambda x: None, "None"),
        (lambda x: x[0] > 0, "True or False"),
    ],
)
def test_bad_constraints(constraint, cause):
    with pytest.raises(InputError, match=cause):
        Problem(sum, BOX, constraints=constraint).evaluate(POINTS)


@pytest.mark.parametrize(
    "options", [{"optimum": np.nan}, {"optimum": [0, 0]}, {"optimum_x": [0, 0, 0]}, {"budget": 0}, {"fun": 3}]
)
def test_bad_arguments(options):
    with pytest.raises(InputError):
        Problem(**{"fun": sum, "bounds": BOX, **options})


@pytest.mark.parametrize(
    ("budget", "count"),
    [
        (None, 4000),
        (7, 7),
        (1e4, 10_000),
        (np.int64(5), 5),
        (" 50 ", 50),
        ("20D", 40),
        ("1e3*d", 2000),
        ("1_000", 1000),
    ],
)
def test_budgets(budget, count):
    assert resolve_budget(Problem(sum, BOX), budget) == count


@pytest.mark.parametrize("budget", [0, -1, 2.5, True, np.nan, np.inf, 10**400, "", "D", "5,000", "1e999", "9" * 9999])
def test_bad_budgets(budget):
    with pytest.raises(InputError, match="budget"):
        resolve_budget(Problem(sum, BOX), budget)


def test_the_compiled_rosenbrock_is_scipys():
    x = np.random.default_rng(0).normal(size=(20, 7))
    np.testing.assert_allclose(Problem(Rosenbrock(7), [(-5, 5)] * 7).evaluate(x).ravel(), rosen(x.T))
    with pytest.raises(InputError, match="7 variables"):
        Rosenbrock(7)(x[:, :3])
