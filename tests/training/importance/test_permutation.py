import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.inspection import permutation_importance as reference
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from clipsize_training.importance import permutation_importance, shapley_importance
from clipsize_training.importance.drawing import draw_permutation, draw_shapley
from clipsize_training.importance.permutation import shuffled_blocks
from tests.training.causes.systems import linear


def split(rows=2000, seed=0):
    random = np.random.default_rng(seed)
    x = random.standard_normal((2 * rows, 3))
    y = 2 * x[:, 0] + x[:, 1] + random.standard_normal(2 * rows)
    return x[:rows], y[:rows], x[rows:], y[rows:]


def test_a_sound_model_agrees_with_scikit_learn_and_is_not_flagged():
    rows = split()
    model = LinearRegression().fit(*rows[:2])
    result = permutation_importance(model, *rows)
    expected = reference(model, *rows[2:], scoring="neg_mean_squared_error", n_repeats=20, random_state=0)
    assert result.test == pytest.approx(expected.importances_mean, rel=0.06, abs=0.003)  # 3 sd of shuffling
    assert not result.overfit.any()


def test_noise_that_a_tree_memorised_is_flagged_and_drawn_so(tmp_path):
    rows, names = split(), ["a", "b", r"$\x$"]
    tree = DecisionTreeRegressor(random_state=0).fit(*rows[:2])
    result = permutation_importance(tree, *rows, names)
    assert result.overfit.tolist() == [False, False, True]
    figure = Figure()
    left, right = figure.subplots(1, 2)
    draw_permutation(result, left)
    draw_shapley(shapley_importance(tree, *rows[2:], names, predictions=50_000), right)
    figure.savefig(tmp_path / "importance.png")
    assert [label.get_text() for label in left.get_yticklabels()] == ["a", "b", r"$\x$ (overfit)"]
    assert [label.get_text() for label in right.get_yticklabels()] == names


def test_blocks_give_honest_errors_for_time_series_where_single_rows_do_not():
    def results(block_rows):
        for seed in range(30):
            x = linear({}, 2, 2500, seed, own=0.9)
            rows = (x[:, :1], 0.3 * x[:, 0] + x[:, 1]) * 2
            yield permutation_importance(lambda x: 0.3 * x[:, 0], *rows, block_rows=block_rows)

    for block_rows, low, high in ((None, 0.7, 1.3), (1, 0, 0.5)):
        tests, errors = np.array([(r.test[0], r.test_std_errors[0]) for r in results(block_rows)]).T
        assert low < errors.mean() / tests.std() < high


@pytest.mark.parametrize(("rows", "block_rows"), [(10_000, 100), (1003, 10), (500, 1)])
def test_a_shuffle_moves_whole_blocks_and_breaks_any_period(rows, block_rows):
    order = shuffled_blocks(rows, block_rows, np.random.default_rng(0))
    assert sorted(order) == list(range(rows))
    assert np.count_nonzero(np.diff(order // block_rows)) == -(-rows // block_rows) - 1
    assert 0.2 < np.mean(order % 2 == np.arange(rows) % 2) < 0.8
