"""Carries a study's jobs to workers, and their results back."""
