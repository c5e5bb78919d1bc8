"""Image data, the built-in VGG, and the models that a search delivers."""
