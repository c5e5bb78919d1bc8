"""Runners carry a study's jobs to whatever trains them, and its results back."""
