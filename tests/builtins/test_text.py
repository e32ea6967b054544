import numpy as np
import pytest
from knnlab_builtins.text import tfidf
from sklearn.feature_extraction.text import TfidfVectorizer

from knnlab import UserError

WORDS = "card lost stolen refund fee transfer pending cash łódź 银行卡 rate limit".split()  # noqa: SIM905


def texts(size, seed=0):
    random = np.random.default_rng(seed)
    return np.array([" ".join(random.choice(WORDS, 5)) for _ in range(size)], object)


@pytest.mark.parametrize(("analyzer", "lengths"), [("char_wb", (3, 5)), ("word", (1, 2))])
def test_with_every_component_the_cosines_are_scikit_learns(analyzer, lengths):
    train = texts(40)
    peer = TfidfVectorizer(analyzer=analyzer, ngram_range=lengths, sublinear_tf=True, min_df=2)
    theirs = peer.fit_transform(train).toarray()
    ours = tfidf(train, 0, analyzer=analyzer)(train)
    assert ours @ ours.T == pytest.approx(theirs @ theirs.T, abs=1e-4)


def test_neither_the_batch_nor_the_order_of_training_rows_changes_a_bit():
    train, new = texts(300), texts(20, seed=1)
    encode = tfidf(train, 0, components=8)
    assert encode(new).shape == (20, 8)
    assert (encode(new) == np.vstack([encode(new[i : i + 1]) for i in range(20)])).all()
    assert (encode(new) == tfidf(train[::-1], 0, components=8)(new)).all()


def test_a_text_with_no_known_term_is_zeros():
    assert not tfidf(texts(30), 0)(np.array(["", "zzzz"], object)).any()


def test_texts_with_no_term_in_common_are_refused():
    with pytest.raises(UserError, match="Lower its min_df"):
        tfidf(np.array(["abc", "xyz", ""], object), 0)
