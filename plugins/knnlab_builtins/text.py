"""The encoder of free text. scikit-learn is imported only when some text is encoded."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from knnlab import Array, Registry, UserError
from knnlab_builtins.blas import one_thread

Analyzer = Literal["char_wb", "char", "word"]
Length = Annotated[int, Field(ge=1, le=10)]
_MOST_TEXTS = 30_000  # the terms and components are learned from a sample of this many
_USUAL_LENGTHS = {"char_wb": (3, 5), "char": (3, 5), "word": (1, 2)}


@dataclass(frozen=True, eq=False)
class Tfidf:
    """Weighs the `terms` of each text, projects them on `axes`, and scales the row to length 1."""

    analyzer: str
    ngram_range: tuple[int, int]
    terms: list[str]
    idf: Array  # (terms,)
    axes: Array  # (terms, components)

    @cached_property
    def _vectorizer(self) -> Any:
        vectorizer = _vectorizer(self.analyzer, self.ngram_range, vocabulary=self.terms)
        vectorizer.idf_ = self.idf
        return vectorizer

    def __call__(self, texts: Array) -> Array:
        # A sparse product sums each row by itself, so a text's batch changes nothing.
        rows = (self._vectorizer.transform(texts) @ self.axes).astype(np.float64)
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        return np.asarray(rows / np.where(lengths > 0, lengths, 1))


def tfidf(
    train: Array,
    seed: int,
    *,
    components: Annotated[int, Field(ge=1, le=2048)] = 256,
    analyzer: Analyzer = "char_wb",
    ngram_range: tuple[Length, Length] | None = None,
    min_df: PositiveInt = 2,
    max_features: PositiveInt = 30_000,
) -> Tfidf:
    """TF-IDF of a text's terms, reduced to at most `components` by SVD and scaled to length 1.

    Terms are runs of 3 to 5 characters within a word (char_wb) or across words (char), or of 1 to
    2 words (word); `ngram_range` sets other lengths. The `max_features` commonest terms are kept,
    of those that occur in `min_df` texts. A text with none of them becomes zeros.
    """
    from sklearn.utils.extmath import randomized_svd

    shortest, longest = ngram_range or _USUAL_LENGTHS[analyzer]
    if shortest > longest:
        raise UserError(f"tfidf: write the shorter length first, as in [{longest}, {shortest}].")
    texts = sorted(train)  # so that the order of the rows changes nothing
    if len(texts) > _MOST_TEXTS:
        chosen = np.random.default_rng(seed).choice(len(texts), _MOST_TEXTS, replace=False)
        texts = [texts[index] for index in chosen]
    lengths = shortest, longest
    vectorizer = _vectorizer(analyzer, lengths, min_df=min_df, max_features=max_features)
    try:
        weights = vectorizer.fit_transform(texts)
    except ValueError:
        raise UserError(
            f"tfidf found no term that occurs in {min_df} of the training texts. "
            "Lower its min_df, or drop the column."
        ) from None
    with one_thread():
        components = min(components, *weights.shape)
        _, sizes, axes = randomized_svd(weights, components, n_iter=5, random_state=seed)
    axes = axes[sizes > 1e-5 * sizes[0]]  # the others are rounding errors
    terms = vectorizer.get_feature_names_out().tolist()
    return Tfidf(analyzer, lengths, terms, vectorizer.idf_, np.ascontiguousarray(axes.T))


def _vectorizer(analyzer: str, ngram_range: tuple[int, int], **terms: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(
        analyzer=analyzer,
        ngram_range=tuple(ngram_range),
        sublinear_tf=True,
        dtype=np.float32,
        **terms,
    )


def knnlab_register(registry: Registry) -> None:
    registry.encoder(tfidf, accepts="text", default=True)
