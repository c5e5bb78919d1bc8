import json
import sys
from pathlib import Path

import pytest
import yaml

from hpsearch import InputError, Study
from hpsearch.execution.ray import shipping
from hpsearch.execution.ray.nodes import launchable_nodes
from hpsearch.execution.workload import Workload, pack_locally
from hpsearch.objectives.protocol import Objective

ROOT = Path(__file__).parents[2]


def prepared(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / name).read_text()))
    validate_config(config)
    return config


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster/own-machines.yaml"])
def test_a_cluster_file_passes_rays_schema_and_overrides_its_unsafe_defaults(name):
    config = prepared(name)
    assert "0.0.0.0" not in json.dumps(config)
    assert "ray-wheels" not in json.dumps(config)
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())


def test_the_aws_cluster_grows_from_no_gpu_to_56_of_two_kinds(tmp_path, monkeypatch):
    config = prepared("cluster.yaml")
    kinds = [kind for kind in config["available_node_types"].values() if kind["resources"]["GPU"]]
    assert [kind["min_workers"] for kind in kinds] == [0, 0]
    assert sum(kind["max_workers"] * kind["resources"]["GPU"] for kind in kinds) == config["max_workers"] == 56
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    assert launchable_nodes() == ([kind["resources"] for kind in kinds], 0)


def test_a_search_uses_nodes_that_join_and_outlives_one_that_dies_and_one_that_is_preempted(tmp_path, in_namespaces):
    """The nodes cannot see the project, the study or each other's caches."""
    project = tmp_path / "project"
    project.mkdir()
    (project / "step.txt").write_text("2")
    (project / "sibling.py").write_text("step = int(open('step.txt').read())")
    (project / "train.py").write_text(
        "import platform, time\nfrom sibling import step\n"
        "def run(config, checkpoint):\n"
        "    while True:\n"
        "        stuck = (platform.node(), checkpoint.state) in [('first', 4 * step), ('second', 5 * step)]\n"
        "        time.sleep(1000 * stuck)\n"
        "        checkpoint.state = (checkpoint.state or 0) + step\n"
        "        print('reached', checkpoint.state // step, 'on', platform.node())\n"
        "        yield config['x'] * checkpoint.state\n"
    )
    (project / "study.yaml").write_text(
        "{objective: train.py:run, goal: maximize, strategy: asha, budget: 6, epochs: 9,"
        " parameters: {x: {min: 1, max: 999}}}"
    )
    script = f"""
        export PATH={Path(sys.executable).parent}:$PATH HOME=$PWD RAY_TMPDIR=/mnt
        export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=test RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off
        export RAY_health_check_period_ms=500 RAY_health_check_initial_delay_ms=0
        export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=1
        echo {{}} >ray_bootstrap_config.yaml; mount -t tmpfs none /mnt
        start="ray start --object-store-memory=100000000 --min-worker-port=0 --max-worker-port=0"
        $start --head --port=6379 --num-cpus=0 --include-dashboard=false
        node() {{
            exec unshare --mount --uts --pid --fork --kill-child --mount-proc sh -ec "hostname $1
                mount -t tmpfs none project; mount -t tmpfs none /mnt
                exec env XDG_CACHE_HOME=/mnt/cache $start --address=192.0.2.1:6379 --num-cpus=1 --block"
        }}
        hpsearch run project/study.yaml --address 192.0.2.1:6379 --out project/study & driver=$!
        await() {{
            until grep -qs "$1" project/study/logs/trial-*; do kill -0 $driver; kill -0 $!; sleep 1; done
            sleep 1
        }}
        node first & await "reached 4 on first"
        kill -KILL $!
        node second & await "reached 5 on second"
        kill -TERM $(cat /proc/$!/task/$!/children)  # as Kubernetes does; Ray then drains the node as pre-empted
        node third &
        wait $driver
    """
    done = in_namespaces(["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"], script)
    assert done.returncode == 0, done.stdout + done.stderr
    study = Study.open(project / "study")
    last_jobs = [(row[1], row[4]) for row in study.job_rows() if row[2] == 9]
    assert last_jobs[:3] == [(4, "first"), (4, "second"), (4, "third")]
    assert study.history.spent == sum(trial.reached for trial in study.trials) == 54
    for trial in study.trials:
        assert trial.values == [trial.config["x"] * 2 * (epoch + 1) for epoch in range(trial.reached)]


@pytest.mark.usefixtures("ray_running")
def test_data_is_copied_once_and_paths_follow_it_but_secrets_and_studies_stay(tmp_path, monkeypatch):
    for name in ("data/pixels", "code/train.py", "code/.env", "code/old/study.db", "code/photos/a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name * 10)

    class WithData(Objective):
        start = None

        def __init__(self):
            self.file = tmp_path / "data" / "pixels"

        @property
        def folders(self):
            return [self.file.parent]

    monkeypatch.setattr(shipping, "_PIECE_BYTES", 16)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    workload = Workload(WithData(), tmp_path / "code", leave_out=(tmp_path / "code" / "photos",))
    packed = shipping.pack_for_nodes(workload, pack_locally(workload))
    file = packed.unpack().file
    assert not file.is_relative_to(tmp_path)
    assert file.read_text() == "data/pixels" * 10
    assert [each.name for each in Path.cwd().iterdir()] == ["train.py"]
    assert file.stat().st_mtime_ns == packed.unpack().file.stat().st_mtime_ns

    monkeypatch.setattr(shipping, "MOST_CODE_BYTES", 10)
    with pytest.raises(InputError, match="limit"):
        shipping.pack_for_nodes(workload, packed)
