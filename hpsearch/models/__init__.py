"""Keras models as objectives, and the use of a winning model."""
