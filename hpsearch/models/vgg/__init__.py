"""The VGG, and its hand-tuned TensorFlow step for CPUs."""
