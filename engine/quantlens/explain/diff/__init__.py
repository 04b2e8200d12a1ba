"""What differs between two plans, or between two models."""
