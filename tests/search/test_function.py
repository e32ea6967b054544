"""A stranger's distance, compiled into the search."""

import functools
import math
from textwrap import dedent

import numba
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import knnlab
from knnlab.plugins.discovery import load_registry
from knnlab.plugins.options import step
from knnlab.plugins.source import Source
from knnlab.search.index import build_index

ROWS = np.random.default_rng(0).random((3000, 3))


def plugin(text, options=None, traits=""):
    """The distance `mine`, from a file that exists only in memory."""
    hook = f"\ndef knnlab_register(registry):\n    registry.distance(mine, {traits})\n"
    registry = load_registry([Source("mine.py", dedent(text).lstrip() + hook)])
    return step(registry, "distance", {"mine": options})


def nearest(distance, queries=ROWS[:200]):
    return build_index(ROWS, distance).query(queries, 4)


def assert_like(found, every):
    np.testing.assert_array_equal(found[1], np.argsort(every, kind="stable")[:, :4])
    np.testing.assert_allclose(found[0], np.sort(every)[:, :4], 1e-13, 1e-15)


WEIGHTED = """
    import numpy as np

    POWER = 2

    def term(x):
        return x ** POWER

    def mine(a, b, *, weights: list[float], root: bool = True, note: dict = {}):
        total = 0.0
        for i in range(len(a)):
            total += weights[i] * term(a[i] - b[i])
        return np.sqrt(total) if root else total

    def weigh(rows, *, weights):
        return rows * np.sqrt(weights)
"""


def test_options_helpers_and_edits():
    for weights in ([1, 2, 3], [5, 0, 1]):
        expected = cdist(ROWS[:200], ROWS, w=weights)
        assert_like(nearest(plugin(WEIGHTED, {"weights": weights})), expected)
    edited = plugin(WEIGHTED.replace("POWER = 2", "POWER = 4"), {"weights": weights, "root": False})
    assert_like(nearest(edited), cdist(ROWS[:200], ROWS, "minkowski", p=4, w=weights) ** 4)


def test_declared_structure_brings_the_fast_search():
    chosen = plugin(WEIGHTED, {"weights": [1, 2, 3]}, "norm=2, mapping=weigh")
    index = build_index(ROWS, chosen)
    assert_like(index.query(ROWS[:1000], 4), cdist(ROWS[:1000], ROWS, w=[1, 2, 3]))
    assert any(option.method for option in index.selector.options)


def test_a_function_whose_squares_underflow_still_gets_its_own_answer():
    chosen = plugin(WEIGHTED, {"weights": [1, 2, 3]}, "norm=2, mapping=weigh")
    distances, rows = build_index(ROWS * 1e-200, chosen).query(ROWS[:500] * 1e-200, 4)
    assert (distances == 0).all()
    assert (rows == range(4)).all()


def test_a_changed_global_or_closure_is_noticed():
    weights = np.ones(3)

    def weighted(a, b):
        return (weights * np.abs(a - b)).sum()

    for weights[0] in (1, 9):
        expected = cdist(ROWS[:9], ROWS, "cityblock", w=weights)
        assert_like(knnlab.nearest(ROWS, ROWS[:9], 4, weighted), expected)


def test_numpy_recursion_and_text_options():
    text = """
        import numpy as np
        def times(x, n):
            return x if n == 1 else x + times(x, n - 1)
        def mine(a, b, *, how: str = "once"):
            return times(np.linalg.norm(a - b), 3 if how == "thrice" else 1)
    """
    assert_like(nearest(plugin(text, {"how": "thrice"})), 3 * cdist(ROWS[:200], ROWS))


BLOCK = """
    import numpy as np
    def mine(a, panel, *, scale: float = 1):
        totals = np.zeros(panel.shape[1])
        for column in range(len(a)):
            for row in range(panel.shape[1]):
                totals[row] += abs(a[column] - panel[column, row])
        return scale * totals
"""


@pytest.mark.parametrize("traits", ["block=True", "block=True, norm=1"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_distance_in_block_form(traits, dtype):
    chosen, rows = plugin(BLOCK, {"scale": 2}, traits), ROWS.astype(dtype)
    for size in (4, 64, 65, 3000):
        found = build_index(rows[:size], chosen).query(rows[:700], 4)
        assert_like(found, 2 * cdist(rows[:700], rows[:size], "cityblock"))


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("return 1.0", knnlab.UserError, "one number for each row"),
        ("panel[0, 0] = 1; return panel[0]", knnlab.UserError, "changes neither"),
        ("return np.ones(3)", knnlab.PluginError, "one distance for each row"),
        ("return panel[3]", knnlab.PluginError, "IndexError"),
        ("return np.where(panel[0] > 0.999, np.nan, 1.0)", knnlab.PluginError, r"and \[0.999.*NaN"),
    ],
)
def test_a_wrong_block_form_names_the_plugin(body, error, message):
    chosen = plugin(f"import numpy as np\ndef mine(a, panel):\n    {body}", traits="block=True")
    with pytest.raises(error, match=rf"'mine'(.|\n)*{message}"):
        nearest(chosen)


def odd_term(x, y):
    return abs(1 - x) * 2 / (y + 3) + (x < y) * -x + (y <= 0.5) + 1 / (2 + x) + (x != y)


def summed(a, b):
    return knnlab.column_sum(odd_term, a, b)


@pytest.mark.parametrize("columns", [1, 7, 8, 29])
def test_a_column_sum_has_the_same_bits_compiled(columns):
    rows = np.random.default_rng(0).random((50, columns))
    distances, found = knnlab.nearest(rows, rows[:1], 50, summed)
    assert distances[0].tolist() == [summed(rows[0], row) for row in rows[found[0]]]
    np.testing.assert_allclose(distances[0], odd_term(rows[0], rows[found[0]]).sum(axis=1), 1e-14)


def two_terms(x, y):
    return abs(x - y) / (y + 3), x * y


def summed_together(a, b):
    gaps, products = knnlab.column_sum(two_terms, a, b)
    return gaps + 3 * products


@pytest.mark.parametrize("columns", [1, 8, 29])
def test_several_sums_at_once_have_the_bits_of_each_alone(columns):
    rows = np.random.default_rng(0).random((50, columns))
    distances, found = knnlab.nearest(rows, rows[:1], 50, summed_together)
    a, others = rows[0], rows[found[0]]
    terms = (lambda x, y: two_terms(x, y)[0]), (lambda x, y: x * y)
    gaps, products = (np.array([knnlab.column_sum(term, a, b) for b in others]) for term in terms)
    alone = (gaps + 3 * products).tolist()
    assert distances[0].tolist() == [summed_together(a, b) for b in others] == alone


@pytest.mark.parametrize("term", [lambda x, y: x if x > y else y, lambda x, y: math.exp(x)])
def test_a_term_that_cannot_be_a_vector_is_refused(term):
    with pytest.raises(knnlab.UserError, match="column_sum may use only"):
        knnlab.nearest(ROWS, ROWS[:1], 1, lambda a, b: knnlab.column_sum(term, a, b))


def test_printing_works_while_debugging(capsys):
    def noisy(a, b):
        print("met", b[0])
        return 0.0

    knnlab.nearest([[7]], [[0]], 1, noisy)
    assert capsys.readouterr().out == "met 7.0\n"


def first_gap(a, b):
    return abs(a[0] - b[0])


@pytest.mark.parametrize(
    "function",
    [lambda a, b: math.fabs(a[0] - b[0]), numba.njit(first_gap), knnlab.compiled(first_gap)],
)
def test_kinds_of_function(function):
    assert_like(knnlab.nearest(ROWS, ROWS[:9], 4, function), cdist(ROWS[:9, :1], ROWS[:, :1]))


@pytest.mark.parametrize("function", [math.dist, functools.partial(first_gap), np.subtract])
def test_what_is_no_plain_function_is_refused(function):
    with pytest.raises(knnlab.UserError, match="def"):
        knnlab.nearest(ROWS, ROWS[:9], 4, function)


@pytest.mark.parametrize(
    ("body", "line", "cause"),
    [
        ("return statistics.fmean(a - b)", 7, "fmean"),
        ("return helper(a)", 4, "Fraction"),
        ("a[0] = 1; return 0.0", 7, "changes neither"),
        ("return a - b", 5, "one number"),
        ("pass", 5, "one number"),
    ],
)
def test_what_cannot_be_compiled_gets_its_line(body, line, cause):
    text = f"""
        import fractions, statistics
        def helper(a):
            x = a[0]
            return float(fractions.Fraction(x))
        def mine(a, b):
            y = 1
            {body}
    """
    with pytest.raises(knnlab.UserError, match=rf"mine.py:{line}: .*'mine'.*{cause}"):
        nearest(plugin(text))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return np.nan if b[0] > 0.999 else 1.0", "returned NaN"),
        ("return a[3] if b[0] > 0.999 else 1.0", r"line 3, in mine(.|\n)*IndexError"),
        ("assert b[0] < 0.999, 'too far'; return 1.0", r"line 3, in mine(.|\n)*too far"),
        ("if b[0] > 0.999: raise ValueError('far', b[0])\n    return 1.0", "ValueError.*far"),
    ],
)
def test_a_failure_on_a_rare_pair_names_the_plugin(body, message):
    chosen = plugin(f"import numpy as np\ndef mine(a, b):\n    {body}")
    with pytest.raises(knnlab.PluginError, match=rf"'mine' \(mine.py\)(.|\n)*{message}"):
        nearest(chosen)


@pytest.mark.parametrize(
    ("traits", "message"),
    [
        ("norm='two'", "not a number"),
        ("norm=1, mapping=lambda rows: rows[0]", "returned shape"),
        ("norm=1, mapping=lambda rows: rows[:, :0]", "no columns"),
        ("norm=1, mapping=lambda rows: 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_wrong_declaration_names_the_plugin(traits, message):
    with pytest.raises(knnlab.PluginError, match=rf"'mine'(.|\n)*{message}"):
        nearest(plugin("def mine(a, b): return abs(a[0] - b[0])", traits=traits))
