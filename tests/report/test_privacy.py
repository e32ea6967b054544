"""By default the page holds no feature cell, wherever one might slip in."""

import numpy as np
import pandas as pd
import pytest
from report.reports import Page, classes, plugins, sweep, text

ROWS = 120
TYPES = {"target": "y", "id": "who", "types": {"remark": "text"}}


def staff():
    """Cells that cannot be on a page by chance, and that the reader has things to say about."""
    random, serial = np.random.default_rng(0), np.arange(ROWS)
    towns = random.choice(["Zennor", "zennor.", "O'Quinn `inlet`"], ROWS).astype(object)
    towns[:3] = "Ystrad", 'Xanten "am" d\'Or', "Wrexham\\"
    return pd.DataFrame(
        {
            "who": [f"person{n}@example.org" for n in serial],
            "badge": 88_100 + serial,
            "born": pd.to_datetime(random.integers(0, 300, ROWS), unit="D").astype(str),
            "salary": [f"${n:,}.25" for n in random.integers(731_000, 732_000, ROWS)],
            "zip": random.choice(["00917", "00918"], ROWS),
            "town": towns,
            "remark": [f"confidential remark{n % 7}" for n in serial],
            "y": random.normal(size=ROWS).round(2),
        }
    )


@pytest.fixture
def run(tmp_path):
    train, test = staff(), staff()[:20].assign(town="Valletta")
    train.to_csv(tmp_path / "staff.csv", index=False)
    test.to_csv(tmp_path / "new.csv", index=False)
    data = TYPES | {"path": tmp_path / "staff.csv", "test": tmp_path / "new.csv"}
    spec = {"plugins": plugins(tmp_path), "aggregator": ["mean", "fussy"], "adjust": "additive"}
    spec["encode"] = {"numeric": "identity"}
    return lambda **more: Page(sweep(data=data, k=3, **spec, **more))


SECRETS = [
    *("881", "1970-", "731", "0091", "confidential"),
    *("ennor", "Quinn", "inlet", "Ystrad", "Xanten", "Wrexham", "Valletta"),
]


def test_no_feature_cell_is_shown_by_default(run):
    page = run()
    told = " ".join([*page.result.notices, page.result.failures[0].error])
    assert sum(secret in told for secret in SECRETS) >= 8
    words = [text(page[part]) for part in ("notices", "failures")]
    assert [secret for secret in SECRETS if secret in " ".join(words)] == []
    assert [secret for secret in SECRETS if not secret.isdigit() and secret in page.html] == []
    assert set(page.table("misses")[0]) == {
        "row",
        "y",
        "adjustments",
        "adjusted",
        "weight",
        "distance",
    }
    assert page.table("misses")[0]["row"].endswith("@example.org")
    assert "in column 'town' with a category unseen" in page.text("notices")
    assert "the aggregator 'fussy'" in page.text("failures")
    assert "ValueError" in page.text("failures")


def test_rows_true_shows_ids_cells_text_and_whole_messages(run):
    page, table = run(report={"rows": True}), staff().set_index("who")
    for row in page.table("misses"):
        for name in "born", "town", "remark", "zip":
            assert row[name] == table[name][row["row"]]
    assert "Valletta" in page.text("notices")
    assert "cannot take 881" in page.text("failures")


def test_a_vector_is_counted_and_not_written_out():
    random = np.random.default_rng(0)
    vectors = 5555 + random.uniform(size=(60, 300))
    frame = pd.DataFrame({"v": list(vectors), "a": vectors[:, 0] % 1, "y": random.normal(size=60)})
    page = Page(sweep(frame, k=3, report={"rows": True}))
    assert {row["v"] for row in page.table("misses")} == {"300 numbers"}
    assert "5555." not in page.html
    assert {row["column"] for row in page.table("importance")} == {"v", "a"}


def test_long_names_that_differ_in_the_middle_are_told_apart():
    def name(word):
        return f"Customer contacted support about the {word} of an order and was passed to an agent"

    frame = classes([name("delivery"), name("refund"), name("payment")], columns=2)
    frame.columns = [name("size"), name("date"), "y"]
    page = Page(sweep(frame, k=3, report={"rows": True}))
    words = {"delivery", "refund", "payment"}
    for summary in page["misses"].iter("summary"):
        actual, predicted = ({w for w in words if w in text(b)} for b in summary.iter("b"))
        assert len(actual) == len(predicted) == 1 and actual != predicted
    for part, wanted in ("fit", words), ("importance", {"size", "date"}):
        names = [next(iter(row.values())) for row in page.table(part)]
        assert {word for word in wanted for shown in names if word in shown} == wanted
        assert max(map(len, names)) <= 40
