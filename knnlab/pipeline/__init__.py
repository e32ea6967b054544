"""One fit and one predict: encode, adjust, transform, search, aggregate."""
