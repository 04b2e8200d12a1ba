"""Train the model that `--example` opens, and write it and its samples into the package."""

import numpy as np

from example_maker.graph import build_graph
from example_maker.network import Run
from example_maker.signals import record
from example_maker.training import train
from quantlens.formats import write_model
from quantlens_resources import EXAMPLE_DATA, EXAMPLE_MODEL

STEPS = 3000
SAMPLES = 240
CLICKS = (28, 33, 40)  # The signals stay near ±1: these are the outliers that are worth clipping.


def main() -> None:
    for_training, for_samples = np.random.default_rng(0).spawn(2)
    weights = train(for_training, STEPS)
    signals, labels = record(for_samples, SAMPLES, CLICKS)
    write_model(build_graph(weights), EXAMPLE_MODEL)
    np.savez(EXAMPLE_DATA, x=signals, y=labels)
    correct = Run(weights, signals).scores.argmax(axis=1) == labels
    print(f"Top-1 on {SAMPLES} signals that training never saw: {correct.mean():.1%}")


if __name__ == "__main__":
    main()
