"""Studies to and from an Optuna storage."""
