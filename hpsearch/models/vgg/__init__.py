"""The built-in VGG and its fast training step."""
