"""A private Ray takes the cores and GPUs that its trials may use, and no others."""

import json
import os
import shutil
import sys

import pytest

import hpsearch
from hpsearch.execution.ray.session import ray_session
from hpsearch.objectives.protocol import Objective, Training

SPACE = {"x": {"min": 0.0, "max": 1.0}}
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@linux
def test_a_search_keeps_to_the_cores_that_it_is_bound_to(tmp_path):
    import ray

    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        with ray_session(None, tmp_path / "ray.log"):
            assert ray.nodes()[0]["Resources"]["CPU"] == 1
    finally:
        os.sched_setaffinity(0, allowed)


@linux
@pytest.mark.parametrize(
    ("memberships", "files", "count"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "800000 100000"}, 3),
        ("0::/job", {"other/cpu.max": "100000 100000"}, 16),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 16),
        ("2:cpu,cpuacct:/docker/a", {"cpu,cpuacct/cpu.cfs_quota_us": 200, "cpu,cpuacct/cpu.cfs_period_us": 100}, 2),
    ],
)
def test_the_tightest_quota_counts(tmp_path, monkeypatch, memberships, files, count):
    from hpsearch.util import cores

    for name, content in (files | {"memberships": memberships}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    assert cores.usable_cores() == count


def test_a_quota_below_one_core_gives_one_worker(tmp_path, in_namespaces):
    (tmp_path / "script.py").write_text(
        "import hpsearch, os\n"
        f"study = hpsearch.search(lambda config: os.getpid(), {SPACE}, goal='minimize', budget=6, progress=False)\n"
        "print(len({trial.value for trial in study.trials}))\n"
    )
    script = f"""
        mount -t tmpfs none /sys/fs/cgroup; echo 50000 100000 >/sys/fs/cgroup/cpu.max
        {sys.executable} script.py
    """
    done = in_namespaces(["--mount"], script)
    assert done.stdout == "1\n", done.stderr


@pytest.fixture
def two_cards(monkeypatch):
    """Ray takes our word for them."""
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", json.dumps({"GPU": 2}))
    for name in "CUDA_VISIBLE_DEVICES", "TF_FORCE_GPU_ALLOW_GROWTH":
        monkeypatch.delenv(name, raising=False)


@pytest.mark.usefixtures("two_cards")
def test_a_trial_sees_only_its_cards_and_takes_a_shared_ones_memory_as_needed(tmp_path):
    def seen_with(gpus):
        def objective(config):
            cards = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1")
            return {"cards": len(cards.replace(",", "")), "grows": len(os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH", ""))}

        seen = []
        options = {"goal": "minimize", "metric": "cards", "budget": 1, "gpus_per_trial": gpus}
        hpsearch.search(objective, SPACE, on_result=lambda *event: seen.append(event[2]), **options)
        return seen[0]["cards"], bool(seen[0]["grows"])

    with ray_session(None, tmp_path / "ray.log"):
        assert [seen_with(0), seen_with(0.25)] == [(0, False), (1, True)]


@pytest.mark.usefixtures("two_cards")
def test_a_model_gets_no_gpu_that_tensorflow_cannot_use(tmp_path, monkeypatch):
    class Run(Training):
        def step(self):
            return 0

        def snapshot(self):
            return b"weights"

    class Model(Objective):
        makes_models = True

        def prepare(self, resources):
            self.gpus = resources.gpus

        def start(self, setup):
            return Run()

        def deliver(self, config, snapshot, folder):
            return {"gpus": self.gpus}

    (tmp_path / "nvidia-smi").symlink_to(shutil.which("true"))  # it lists none: the cards are another maker's
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    study = hpsearch.search(Model(), SPACE, goal="minimize", budget=1, finalists=0, path=tmp_path, progress=False)
    assert study.outcome["test"] == {"gpus": 0}
