"""Distances between encoded rows. Each is a plain loop, which the search compiles."""

import math

import knnlab
from knnlab_builtins.distances import angles, mixed, norms, series, sphere, whitened


def knnlab_register(registry: knnlab.Registry) -> None:
    registry.distance(norms.euclidean, norm=2, default=True)
    registry.distance(norms.manhattan, norm=1)
    registry.distance(norms.chebyshev, norm=math.inf)
    registry.distance(norms.minkowski, norm=lambda p: p)
    registry.distance(angles.cosine, norm=2, mapping=angles.directions, encoder="identity")
    registry.distance(
        angles.correlation, norm=2, mapping=angles.centred_directions, encoder="identity"
    )
    registry.distance(norms.canberra)
    registry.distance(mixed.hamming, fit=mixed.fit_hamming)
    registry.distance(mixed.gower, norm=1, fit=mixed.fit_gower)
    registry.distance(whitened.mahalanobis, norm=2, fit=whitened.fit_mahalanobis)
    registry.distance(
        sphere.haversine,
        norm=2,
        mapping=sphere.on_sphere,
        fit=sphere.fit_haversine,
        encoder="identity",
    )
    registry.distance(series.dtw, block=True, encoder="identity")
