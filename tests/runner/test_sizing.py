import math

import pytest

from hpsearch import InputError
from hpsearch.runners.options import RunOptions
from hpsearch.runners.sizing import size_cluster, size_private


@pytest.mark.parametrize(
    ("machine", "options", "usable", "workers", "threads", "gpus"),
    [
        ({"CPU": 8}, {}, math.inf, 8, 1, 0),
        ({"CPU": 8}, {}, 2, 2, 4, 0),
        ({"CPU": 8}, {"cpus_per_trial": 3}, 99, 2, 3, 0),
        ({"CPU": 2}, {"workers": 7}, 99, 7, 1, 0),
        ({"CPU": 16, "GPU": 2}, {}, 99, 2, 8, 1),
        ({"CPU": 4, "GPU": 2}, {"gpus_per_trial": 0.25}, 99, 8, 1, 0.25),
        ({"CPU": 4, "GPU": 2}, {"gpus_per_trial": 0}, 99, 4, 1, 0),
    ],
)
def test_a_private_ray_uses_the_whole_machine(machine, options, usable, workers, threads, gpus):
    sizing = size_private(RunOptions.read(options), machine, usable)
    assert (sizing.workers, sizing.threads, sizing.request["GPU"]) == (workers, threads, gpus)
    assert sizing.workers * sizing.request["CPU"] <= machine["CPU"]


def test_a_cluster_counts_the_nodes_that_it_could_start():
    nodes = [{"CPU": 0}, {"CPU": 4, "GPU": 1}]
    assert size_cluster(RunOptions(), nodes).request == {"CPU": 1, "GPU": 1}
    with pytest.raises(InputError, match="2 GPUs does not fit"):
        size_cluster(RunOptions(gpus_per_trial=2), nodes)
