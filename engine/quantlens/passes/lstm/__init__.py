"""Recognising LSTM cells, and building the runtime's own operator in their place."""
