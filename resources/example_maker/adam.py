"""The optimizer that trains both examples."""

import numpy as np

from example_maker.network import Weights


class Adam:
    """With decoupled weight decay."""

    def __init__(self, weights: Weights, decay: float) -> None:
        self.weights, self._decay, self._steps = weights, decay, 0
        self._means = {name: np.zeros_like(values) for name, values in weights.items()}
        self._squares = dict(self._means)

    def step(self, gradients: Weights, rate: float) -> None:
        weights, means, squares = self.weights, self._means, self._squares
        self._steps += 1
        for name, gradient in gradients.items():
            means[name] = 0.9 * means[name] + 0.1 * gradient
            squares[name] = 0.99 * squares[name] + 0.01 * gradient**2
            spread = np.sqrt(squares[name] / (1 - 0.99**self._steps)) + 1e-8
            direction = means[name] / (1 - 0.9**self._steps) / spread
            weights[name] = weights[name] - rate * (direction + self._decay * weights[name])
