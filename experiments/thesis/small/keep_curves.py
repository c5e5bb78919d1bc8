"""Turns a finished run of grid.yaml into the table that `hpsearch compare --replay` uses by default.

python experiments/thesis/small/keep_curves.py STUDY hpsearch/comparison/sample/vgg-grid.parquet
"""

import sys

import hpsearch

AXES = ["batch_size", "filters", "kernel", "dropout", "learning_rate", "activation", "optimizer"]

if __name__ == "__main__":
    grid = hpsearch.Analysis(sys.argv[1])
    epochs = grid.epochs[["trial", "epoch", "val_accuracy", "seconds"]].round({"val_accuracy": 5, "seconds": 2})
    epochs.merge(grid.trials[["trial", "state", *AXES]]).to_parquet(sys.argv[2], index=False, compression="zstd")
