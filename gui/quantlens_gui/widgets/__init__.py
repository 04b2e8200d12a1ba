"""The parts that every panel is built from. They know nothing of models."""
