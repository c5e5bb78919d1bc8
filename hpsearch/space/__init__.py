"""Parameters and their values."""
