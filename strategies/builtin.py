"""The built-in names. Each class is imported on first use, since some bring heavy libraries."""

SAMPLERS = ("bayes", "random", "grid", "manual", "tpe", "skopt")
SCHEDULERS = ("asha",)
NAMES = ("auto", "bayes", "asha", "random", "grid", "manual", "tpe", "skopt")
