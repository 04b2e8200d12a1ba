"""The float and the quantized outputs side by side, and the task that reads them."""
