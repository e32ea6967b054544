import numpy as np
import pytest
from harness import fit, sweep, table, write
from knnlab_builtins import encoders
from sklearn import preprocessing

from knnlab import PluginError, UserError


def text(*values):
    return np.array(values, object)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (encoders.min_max, preprocessing.MinMaxScaler()),
        (encoders.z_score, preprocessing.StandardScaler()),
        (encoders.robust, preprocessing.RobustScaler()),
    ],
)
def test_scalers_match_scikit_learn(ours, theirs):
    train, new = np.random.default_rng(0).lognormal(size=(2, 3000))
    assert ours(train)(new) == pytest.approx(
        theirs.fit(train[:, None]).transform(new[:, None])[:, 0]
    )


def test_quantile_is_scikit_learns_to_within_one_step():
    """Its versions differ in how they interpolate between training values."""
    train, new = np.random.default_rng(0).lognormal(size=(2, 3000))
    theirs = preprocessing.QuantileTransformer().fit(train[:, None]).transform(new[:, None])
    assert encoders.quantile(train)(new) == pytest.approx(theirs[:, 0], abs=1e-3)
    assert encoders.quantile(np.array([1.0, 2, 2, 2, 9]))(np.array([1, 2, 5.5])).tolist() == [
        0,
        0.5,
        0.75,
    ]


def test_worked_examples():
    assert encoders.divide_by(np.array([20.0, 50]), constant=100)(np.array([35.0])) == [0.35]
    assert encoders.log(np.array([0.0, 99]))(np.array([9.0, -9])) == pytest.approx([0.5, -0.5])
    hours = encoders.cyclic(np.zeros(1), period=24)(np.array([23.0, 0, 1, 12]))
    apart = np.linalg.norm(hours - hours[1], axis=1)
    assert apart == pytest.approx([np.sin(np.pi / 24), 0, np.sin(np.pi / 24), 1])


def test_the_articles_category_encoders():
    colours, sexes = text("blue", "green", "red"), text("female", "male")
    assert encoders.one_over_n_hot(colours)(colours) == pytest.approx(np.eye(3) / 3)
    assert encoders.one_over_n_hot(sexes)(text(*sexes, "?")).tolist() == [0, 0.5, 0.25]
    assert (encoders.one_hot(colours)(colours) == np.eye(3)).all()
    for levels, places in (["s", "m", "t"], [0.25, 0.5, 0.75]), (["no", "yes"], [0.25, 0.75]):
        assert encoders.equal_interval(text(*levels), (), order=levels)(levels).tolist() == places


def test_an_unseen_category_is_equally_far_from_all():
    train = {"colour": ["blue", "red", "tan"], "y": [1.5, 2, 3]}
    result = sweep(train, test={"colour": ["pink"], "y": [2.0]}, k=3, split="none")
    assert len({n.distance for n in result.model.explain({"colour": "pink"}).neighbors}) == 1
    assert any("unseen in training: 'pink'" in notice for notice in result.notices)


@pytest.mark.parametrize(
    "encoder", ["min_max", "z_score", "robust", "quantile", "log", {"divide_by": {"constant": 1}}]
)
def test_a_constant_column_adds_nothing(encoder):
    spec = {"k": 2, "aggregator": "distance_weighted", "encode": {"columns": {"x1": encoder}}}
    assert fit([(0, 7), (1, 7)], [0, 100], **spec).predict(table([(0.1, 1007)])) == pytest.approx(
        [10]
    )


def test_a_zero_vector_under_cosine_is_at_distance_one():
    model = fit([(1, 1), (2, 5), (4, 2)], [1, 2, 3], k=3, distance="cosine")
    assert [n.distance for n in model.explain(table([(0, 0)])).neighbors] == [1, 1, 1]


def test_a_value_outside_the_order_names_its_line(tmp_path):
    path = write(tmp_path / "t.csv", "size,y\n" + "s,1.5\nm,2\n" * 5 + "xl,3\nxl,4\n")
    encode = {"columns": {"size": {"equal_interval": {"order": ["s", "m"]}}}}
    with pytest.raises(UserError, match=r"t\.csv:12: column 'size': 'xl' is not in the order"):
        sweep(path, encode=encode, k=1)


def test_the_order_can_come_from_the_schema(tmp_path):
    arff = "@relation r\n@attribute t {cold,mild,hot}\n@attribute y real\n@data\n"
    path = write(tmp_path / "t.arff", arff + "hot,3.5\ncold,1\nmild,2\n")
    model = sweep(
        path, test=path, k=3, split="none", encode={"categorical": "equal_interval"}
    ).model
    assert [n.distance for n in model.explain({"t": "cold"}).neighbors] == [0, 0.25, 0.5]


def test_a_gap_takes_the_training_median_and_a_missing_category_is_a_level():
    assert (
        fit([0, 4, 100, np.nan], [1, 2, 3, 2]).explain(table([np.nan])).neighbors[0].distance == 0
    )
    train = {"c": ["a", "b", None], "y": [1.5, 2, 9]}
    assert sweep(train, test=train, k=1, split="none").model.predict({"c": [None]}) == [9]


def test_an_encoder_that_gives_nan_is_named_with_the_line(tmp_path):
    code = "import numpy\ndef ln(train): return numpy.log\n"
    code += "def knnlab_register(registry): registry.encoder(ln)"
    path = write(tmp_path / "t.csv", "x,y\n" + "1,1.5\n" * 7 + "-1,2\n")
    with pytest.raises(PluginError, match=r"the encoder 'ln'.* nan for column 'x' at t\.csv:9"):
        sweep(path, plugins=write(tmp_path / "p.py", code), encode={"numeric": "ln"}, k=1)


def test_too_wide_an_encoding_is_refused():
    columns = {f"c{i}": [f"v{row % 1000}" for row in range(3000)] for i in range(22)}
    with pytest.raises(UserError, match="the limits are 20,000 columns"):
        sweep(columns | {"y": np.arange(3000) / 7})


@pytest.mark.parametrize("encoder", ["identity", "min_max", "z_score", "robust", "log"])
@pytest.mark.parametrize("train", [[-40.0, 0, 0.5, 3e6], [7.0, 7.0]])
def test_the_inverse_gives_the_numbers_back(encoder, train):
    encode = getattr(encoders, encoder)(np.array(train))
    assert encode.inverse(encode(np.array(train))) == pytest.approx(train, rel=1e-12, abs=1e-9)
