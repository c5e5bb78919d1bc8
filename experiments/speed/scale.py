"""What one driver can feed: many workers on several nodes of this machine, with an objective that only sleeps.

    unshare -rn sh -c 'ip link set lo up; python experiments/speed/scale.py [--workers 56] [--trials 10000]'

Ray's test cluster does not stay on loopback, so it needs a network namespace of its own, as above.
"""

import argparse
import os
import socket
import tempfile
import time
from pathlib import Path

import psutil

import hpsearch

SPACE = {f"x{number}": {"min": 0.0, "max": 1.0} for number in range(6)}
NODES = 4


def sleeper(seconds):
    def train(config, checkpoint):
        while True:
            time.sleep(seconds)
            checkpoint.state = (checkpoint.state or 0) + 1
            yield sum((value - 0.3) ** 2 for value in config.values()) + 1 / checkpoint.state

    return train


def search(seconds, on_result=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        study = hpsearch.search(
            sleeper(seconds), SPACE, goal="minimize", path=folder, progress=False, on_result=on_result, **options
        )
        return study, study.epoch_rows(), study.job_rows()


def busy_share(workers):
    """The workers' utilisation from when the last of them started: until the last job starts, and until the end."""
    _, epochs, jobs = search(1, strategy="auto", epochs=9, budget=10 * workers, workers=workers)
    firsts = {}
    for _, _, _, worker, _, started, _, _ in jobs:
        firsts.setdefault(worker, started)
    begin = max(firsts.values())
    for name, end in (("the last job's start", jobs[-1][5]), ("the end", epochs[-1][5])):
        slept = sum(max(0, min(told, end) - max(told - seconds, begin)) for *_, seconds, told, _ in epochs)
        print(f"{len(firsts)} workers, to {name} ({end - begin:.0f} s): {slept / workers / (end - begin):.1%} busy")


def driver_limits(trials):
    """With no sleep at all, the driver is what workers wait for."""
    marks = {}

    def note(trial, epoch, metrics):
        if trial.number % (trials // 5) == 0 or trial.number == trials - 1:
            marks.setdefault(trial.number, psutil.Process().memory_info().rss / 1e6)

    for strategy, epochs, budget in (("random", 1, trials), ("auto", 9, trials // 20)):
        study, told, _ = search(0, note, strategy=strategy, epochs=epochs, budget=budget, workers=2)
        rate = len(told) / (told[-1][5] - told[0][5])
        print(f"{strategy}: {len(study.trials):,} trials, {rate:.0f} results a second")
        print("  driver's memory:", ", ".join(f"{size:.0f} MB at trial {number:,}" for number, size in marks.items()))
        marks.clear()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=56)
    parser.add_argument("--trials", type=int, default=10_000)
    options = parser.parse_args()
    if [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] != ["lo"]:
        parser.error("run it in a network namespace of its own")
    if options.trials:
        driver_limits(options.trials)
    if not options.workers:
        return
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(HOME=home, XDG_CACHE_HOME=home, RAY_USAGE_STATS_ENABLED="0", RAY_USAGE_STATS_REPORT_URL="off")
        os.chdir(home)
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
        for _ in range(NODES):
            cluster.add_node(num_cpus=-(-options.workers // NODES))
        cluster.connect()
        busy_share(options.workers)
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main()
