import numpy as np
import pytest
from optloom.problems import InputError, Space
from optloom.problems.unit_cube import snap_to_cells
from scipy.optimize import Bounds

LARGEST = np.finfo(float).max


@pytest.mark.parametrize(
    ("bounds", "options", "cause"),
    [
        ([(0, 1), (0, np.inf)], {}, "variable 1 .* finite"),
        ([(np.nan, 1)], {}, "variable 0 .* finite"),
        ([(0, 1), (None, 1)], {}, "variable 1 .* finite"),
        ([(0, 1), (0, 1), (2, 1)], {}, "variable 2 .* above"),
        (Bounds(), {}, "finite"),
        ([(0.2, 0.8)], {"integrality": True}, "variable 0 .* integer"),
        ([(1, 2), (0, 1)], {"log_scale": True}, "variable 1 .* positive"),
        ([(0, 1)] * 3, {"integrality": [True, False]}, "each of the 3"),
        ([(0, 1)] * 2, {"log_scale": [0, 2]}, "True or False"),
        ((0, 1), {}, "pair"),
        ([], {}, "pair"),
        (None, {}, "pair"),
        ("wide", {}, "pair"),
        ([(0, 1), (0,)], {}, "pair"),
        ([(0, 1)] * 10_001, {}, "limit"),
    ],
)
def test_bad_bounds_are_refused_with_the_cause(bounds, options, cause):
    with pytest.raises(InputError, match=cause):
        Space(bounds, **options)


@pytest.mark.parametrize("bounds", [Bounds([0, 1], 3), zip([0, 1], [3, 3], strict=True), np.array([[0, 3], [1, 3]])])
def test_forms_of_bounds(bounds):
    assert Space(bounds).to_box([[0, 0], [1, 1]]).tolist() == [[0, 1], [3, 3]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fixed", [[], [(7, 7)]])
def test_extreme_boxes_are_never_left_and_map_back(fixed):
    space = Space([*fixed, (-LARGEST, LARGEST), (1e308, LARGEST), (0, 1e-9), (-1e9, 1e9), (0.1, 0.3), (0, 1e-300)])
    unit = np.random.default_rng(0).random((200, 6))
    np.testing.assert_allclose(space.to_unit(space.to_box(unit)), unit, atol=1e-14)
    assert np.array_equal(space.to_box([[0] * 6, [1] * 6]), [space.lower, space.upper])
    wild = space.to_box([[value] * 6 for value in (-1, 2, np.nan, np.inf, -np.inf, 1 - 1e-16)])
    assert ((space.lower <= wild) & (wild <= space.upper)).all()
    assert not space.unit_steps.any()


def test_fixed_variables_have_no_axis():
    space = Space([(2, 2), (0, 10), (-1, -1)])
    assert (space.dim, space.free_dim) == (3, 1)
    assert space.to_box([0.5]).tolist() == [2, 5, -1]
    everything = Space([(2, 2), (3, 3)])
    assert everything.to_box(np.empty((1, 0))).tolist() == [[2, 3]]
    assert (everything.to_unit([[2, 3]]).shape, everything.combinations) == ((1, 0), 1)


def test_integers_get_cells_of_equal_width():
    space = Space([(-1.5, 2.2)], integrality=True)
    values, counts = np.unique(space.to_box((np.arange(400)[:, None] + 0.5) / 400), return_counts=True)
    assert (values.tolist(), counts.tolist()) == ([-1, 0, 1, 2], [100] * 4)
    assert space.to_unit(values[:, None]).ravel().tolist() == [0.125, 0.375, 0.625, 0.875]
    assert (space.unit_steps.tolist(), space.combinations) == ([0.25], 4)
    assert Space([(0, 1), (0, 1)], integrality=[True, False]).combinations is None


def test_log_scales():
    space = Space([(1e-6, 1e2), (1, 1000)], integrality=[False, True], log_scale=True)
    assert space.to_box([[0, 0], [1, 1]]).tolist() == [[1e-6, 1], [1e2, 1000]]
    assert space.to_box([0.5, 0.5]) == pytest.approx([1e-2, 22])
    points = np.column_stack([np.geomspace(1e-6, 1e2, 1000), np.arange(1, 1001)])
    np.testing.assert_allclose(space.to_box(space.to_unit(points)), points, rtol=1e-13)


def test_snapping_equals_the_way_to_the_box_and_back():
    space = Space([(1, 900), (3, 3), (-2, 5), (0, 1), (0, 3)], [1, 1, 1, 0, 0], [1, 0, 0, 0, 0], [0, 0, 0, 0, 1])
    for unit in np.random.default_rng(0).uniform(-0.1, 1.1, (200, 4)):
        expected = np.where(space.integer, space.to_unit(space.to_box(unit)), unit)
        snap_to_cells(space.table, unit)
        assert unit == pytest.approx(expected, abs=1e-15)
    assert space.choices.tolist() == [0, 0, 0, 4]
