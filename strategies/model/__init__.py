"""Models of the results: of scores over the space, of learning curves, and of where trainings break down."""
