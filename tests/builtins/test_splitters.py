import numpy as np
import pytest
from harness import sweep, table
from knnlab_builtins.splitters import grouped, spatial
from sklearn.metrics.pairwise import haversine_distances
from sklearn.model_selection import GroupKFold

from knnlab import UserError

PLACES = {"latitude": "lat", "longitude": "lon"}


@pytest.mark.parametrize("seed", range(10))
def test_thirty_patients_of_whom_eight_are_ill_leave_an_ill_one_in_every_fold(seed):
    random = np.random.default_rng(seed)
    who, ill = np.repeat(np.arange(30), 4), random.permutation(30) < 8
    frame = table(random.normal(size=120), np.where(ill[who], "ill", "well")).assign(who=who)
    result = sweep(frame, split={"grouped": {"column": "who"}}, scorers="roc_auc")
    assert np.isfinite(result.best.cv["roc_auc"])


@pytest.mark.parametrize("seed", range(5))
def test_mixed_groups_stay_whole_and_each_class_is_spread(seed):
    random = np.random.default_rng(seed)
    groups, y = random.integers(150, size=2000), random.choice(3, 2000, p=[0.9, 0.07, 0.03])
    folds = grouped(np.arange(2000), groups, y, "abc", column="g")
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(2000))
    for train, held in folds:
        assert not set(groups[train]) & set(groups[held])
        assert np.bincount(y[held]) == pytest.approx(np.bincount(y) / 5, rel=0.15)


def test_groups_without_classes_make_folds_of_scikit_learns_sizes():
    groups = np.random.default_rng(0).geometric(0.1, 500)
    ours = grouped(np.arange(500), groups, np.zeros(500), (), column="g")
    theirs = GroupKFold(5).split(groups, groups=groups)
    assert sorted(len(held) for _, held in ours) == sorted(len(held) for _, held in theirs)


@pytest.mark.parametrize("centre", [(0, 0), (37, -120), (-75, 179.9)])
def test_map_cells_are_about_as_wide_as_asked_at_any_latitude(centre):
    points = centre + np.random.default_rng(0).uniform(-0.5, 0.5, (4000, 2))
    points[:, 1] = (points[:, 1] + 180) % 360 - 180
    features = {"lat": points[:, 0], "lon": points[:, 1]}

    def parts(folds):
        return spatial(np.arange(4000), features, np.zeros(4000), (), **PLACES, km=10, folds=folds)

    with pytest.raises(UserError, match="Lower km") as refusal:
        parts(1000)
    cells = int(str(refusal.value).split("lie in ")[1].split(".")[0])
    widths = [
        6371 * haversine_distances(np.radians(points[held])).max() for _, held in parts(cells)
    ]
    assert 12 < max(widths) < 10.05 * 2**0.5


def test_spatial_folds_expose_a_target_that_only_nearby_rows_predict():
    random = np.random.default_rng(0)
    town = random.integers(40, size=600)
    places = random.uniform(40, 45, (40, 2))[town] + random.normal(0, 1e-3, (600, 2))
    frame = {"lat": places[:, 0], "lon": places[:, 1], "y": random.normal(size=40)[town]}
    frame["lat"][0] = np.nan
    shuffled, by_cell = (sweep(frame, k=1, split=split) for split in ("kfold", {"spatial": PLACES}))
    assert shuffled.best.cv["rmse"] < 0.2 < 0.8 < by_cell.best.cv["rmse"]
    assert by_cell.model.predict({"lat": frame["lat"][5], "lon": frame["lon"][5]}) == frame["y"][5]


@pytest.mark.parametrize(
    ("names", "message"),
    [(("x0", "east"), "'east' must be a feature"), (("x1", "x0"), "'x1' must hold degrees")],
)
def test_spatial_names_a_column_that_is_no_coordinate(names, message):
    frame = table([(i, 100 + i) for i in range(20)], np.arange(20) / 3)
    with pytest.raises(UserError, match=message):
        sweep(frame, split={"spatial": dict(zip(PLACES, names, strict=True))})
