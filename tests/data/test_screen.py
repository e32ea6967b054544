import numpy as np
import pytest
from reading import Read

from knnlab.data.screen import unfit

RANDOM = np.random.default_rng(0)
UNIQUE = RANDOM.choice(10**6, 200, replace=False)


def verdict(name, values):
    return unfit(Read({name: values})[name])


@pytest.mark.parametrize("name", ["id", "PassengerId", "customer_ID", "userid", "Order No", "#"])
def test_unique_whole_numbers_named_as_identifiers_are_unfit(name):
    assert verdict(name, UNIQUE).startswith("an identifier: ")


@pytest.mark.parametrize("name", ["price", "lipid", "number of rooms", "atomic number", "valid"])
def test_unique_measurements_are_features(name):
    assert verdict(name, UNIQUE) is None


def test_a_running_number_is_unfit_in_any_order_and_under_any_name():
    assert verdict("x", RANDOM.permutation(200)) == "an identifier: a running number from 0 to 199"
    assert verdict("year", np.arange(1900, 2020)) is None
    assert verdict("x", np.arange(6)) is None


def test_a_group_is_a_feature_even_if_named_as_an_identifier():
    assert verdict("store_id", UNIQUE % 7) is None


def test_text_is_unfit_when_it_rarely_repeats():
    assert verdict("x", [f"note on {n}" for n in UNIQUE]).startswith("free text: ")
    assert verdict("x", [f"A{n}" for n in UNIQUE]).startswith("an identifier: ")
    assert verdict("x", [f"A{n}" for n in range(1500)] * 20) is None
    assert verdict("x", [f"A{n % 50}" for n in UNIQUE]) is None
