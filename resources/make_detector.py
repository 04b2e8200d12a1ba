"""Train the model that `--example-detector` opens, and write it and its pictures to the package."""

import numpy as np
from PIL import Image

from example_maker.detector.graph import build_graph
from example_maker.detector.network import with_uneven_channels
from example_maker.detector.scenes import SIDE, photograph
from example_maker.detector.training import train
from quantlens.formats import write_model
from quantlens_resources import DETECTOR

TRAINING_PICTURES, STEPS = 3000, 3000
PICTURES = 64


def main() -> None:
    for_training, for_samples = np.random.default_rng(0).spawn(2)
    assert DETECTOR.labels is not None
    for folder in DETECTOR.data, DETECTOR.labels:
        folder.mkdir(parents=True, exist_ok=True)
    for number in range(PICTURES):
        pixels, parts = photograph(for_samples)
        name = f"parts_{number:02}"
        Image.fromarray(pixels).save(DETECTOR.data / f"{name}.jpg", quality=90)
        rows = parts / [1, SIDE, SIDE, SIDE, SIDE]
        np.savetxt(DETECTOR.labels / f"{name}.txt", rows, "%d %.4f %.4f %.4f %.4f")
    weights = train(for_training, TRAINING_PICTURES, STEPS)
    write_model(build_graph(with_uneven_channels(weights, for_training)), DETECTOR.model)


if __name__ == "__main__":
    main()
