"""Loaders: each turns one kind of file into cells, and leaves their types to knnlab."""

from knnlab import Registry
from knnlab_builtins.loaders.arrays import numpy
from knnlab_builtins.loaders.columnar import parquet
from knnlab_builtins.loaders.delimited import csv
from knnlab_builtins.loaders.files import COMPRESSED
from knnlab_builtins.loaders.objects import jsonl
from knnlab_builtins.loaders.samples import sklearn, synthetic
from knnlab_builtins.loaders.sheets import xlsx
from knnlab_builtins.loaders.weka import arff


def knnlab_register(registry: Registry) -> None:
    registry.loader(csv, default=True)
    registry.loader(parquet, suffixes=[".parquet", ".pq"])
    registry.loader(xlsx, suffixes=[".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"])
    registry.loader(arff, suffixes=_packed_or_not(".arff"))
    registry.loader(jsonl, suffixes=_packed_or_not(".jsonl", ".ndjson", ".json"))
    registry.loader(numpy, suffixes=[".npy", ".npz"])
    registry.loader(sklearn)
    registry.loader(synthetic)


def _packed_or_not(*suffixes: str) -> list[str]:
    return [suffix + packing for suffix in suffixes for packing in ("", *COMPRESSED)]
