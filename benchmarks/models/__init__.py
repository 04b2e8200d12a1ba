"""Float .tflite files of well-known models, built from their published weights."""
