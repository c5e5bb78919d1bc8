import math
from contextlib import nullcontext

import pytest

from hpsearch import InputError
from hpsearch.runners.options import RunOptions
from hpsearch.runners.sizing import check_cluster, size_cluster, size_private


@pytest.mark.parametrize(
    ("machine", "options", "usable", "workers", "threads", "gpus"),
    [
        ({"CPU": 8}, {}, math.inf, 8, 1, 0),
        ({"CPU": 8}, {}, 2, 2, 4, 0),
        ({"CPU": 8}, {"cpus_per_trial": 3}, 99, 2, 3, 0),
        ({"CPU": 2}, {"workers": 7}, 99, 7, 1, 0),
        ({"CPU": 16, "GPU": 2}, {}, 99, 2, 8, 1),
        ({"CPU": 4, "GPU": 2}, {"gpus_per_trial": 0.25}, 99, 8, 1, 0.25),
        ({"CPU": 8, "GPU": 2}, {"workers": 7}, 99, 7, 1, 0.25),
        ({"CPU": 4, "GPU": 2}, {"gpus_per_trial": 0}, 99, 4, 1, 0),
    ],
)
def test_a_private_ray_uses_the_whole_machine(machine, options, usable, workers, threads, gpus):
    sizing = size_private(RunOptions.read(options), machine, usable)
    assert (sizing.workers, sizing.threads, sizing.request["GPU"]) == (workers, threads, gpus)
    assert sizing.workers * sizing.request["CPU"] <= machine["CPU"]


HEAD, GPU_NODE, CPU_NODE = {"memory": 1}, {"CPU": 4, "GPU": 1}, {"CPU": 4}


def test_a_cluster_uses_the_gpus_that_it_could_start():
    assert size_cluster(RunOptions(), [HEAD, GPU_NODE]).request == {"CPU": 1, "GPU": 1}


@pytest.mark.parametrize(
    ("live", "declared", "undeclared", "refused"),
    [
        ([HEAD], [GPU_NODE], 0, False),
        ([HEAD], [CPU_NODE], 0, True),
        ([HEAD], [], 0, False),
        ([HEAD, CPU_NODE], [], 0, True),
        ([HEAD, CPU_NODE], [], 2, False),
        ([HEAD, CPU_NODE, CPU_NODE], [], 2, True),
    ],
)
def test_a_request_is_refused_once_no_node_can_ever_meet_it(live, declared, undeclared, refused):
    with pytest.raises(InputError, match="1 GPUs does not fit") if refused else nullcontext():
        check_cluster({"CPU": 1, "GPU": 1}, live, declared, undeclared)
