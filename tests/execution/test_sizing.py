import math
from contextlib import nullcontext

import pytest

from hpsearch import InputError
from hpsearch.execution.sizing import check_cluster, size_cluster, size_private
from hpsearch.study.settings import RunOptions

APPLE = {"CPU": 10, "GPU": 1, "accelerator_type:M2-Pro": 1}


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
        ({"CPU": 8, "GPU": 4}, {"gpus_per_trial": 0.6}, 99, 4, 2, 0.6),
        ({"CPU": 8, "GPU": 3}, {"gpus_per_trial": 0.3}, 99, 9, 1, 0.3),
        ({"CPU": 8, "GPU": 1}, {"gpus_per_trial": 0.1}, 99, 10, 1, 0.1),
        ({"CPU": 8, "GPU": 5}, {"gpus_per_trial": 2}, 99, 2, 4, 2),
        (APPLE, {}, 99, 10, 1, 0),
        (APPLE, {"gpus_per_trial": 0.5}, 99, 2, 5, 0.5),
        ({"CPU": 8, "GPU": 2, "accelerator_type:M60": 1}, {}, 99, 2, 4, 1),
    ],
)
def test_a_private_ray_uses_the_whole_machine(machine, options, usable, workers, threads, gpus):
    sizing = size_private(RunOptions.read(options), machine, usable)
    assert (sizing.workers, sizing.threads, sizing.request["GPU"]) == (workers, threads, gpus)
    assert sizing.workers * sizing.request["CPU"] <= machine["CPU"]


def test_more_workers_than_fit_card_by_card_are_refused():
    with pytest.raises(InputError, match="the GPUs hold 4"):
        size_private(RunOptions(workers=6, gpus_per_trial=0.6), {"CPU": 8, "GPU": 4}, 99)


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
