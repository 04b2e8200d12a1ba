"""Samples: read as users keep them, then matched to a model's inputs."""

from quantlens.data.binding import bind
from quantlens.data.dataset import Dataset, Samples, spread, spread_indices
from quantlens.data.load import DataSource, RawData, load_data
from quantlens.data.noise import noise_samples
from quantlens.data.sample import Sample
from quantlens.data.subset import Subset

__all__ = [
    "DataSource",
    "Dataset",
    "RawData",
    "Sample",
    "Samples",
    "Subset",
    "bind",
    "load_data",
    "noise_samples",
    "spread",
    "spread_indices",
]
