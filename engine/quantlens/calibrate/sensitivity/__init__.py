"""How much an error in each tensor costs the model's task, from gradients."""

from quantlens.calibrate.sensitivity.values import Sensitivities, Sensitivity

__all__ = ["Sensitivities", "Sensitivity"]
