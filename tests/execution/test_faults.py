"""The command under faults, with real processes."""

import json
import os
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest

from hpsearch import InputError, SearchError, Study
from hpsearch.execution.ray import head, internals
from hpsearch.execution.ray.session import ray_session
from hpsearch.strategies import NAMES

soak = runpy.run_path(str(Path(__file__).parents[1] / "soak.py"))
HPSEARCH = str(Path(sys.executable).with_name("hpsearch"))
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.fixture
def no_process_left():
    with soak["leaving_no_process"]():
        yield


@pytest.mark.parametrize(("strategy", "workers"), [("auto", 1), *((name, 0) for name in NAMES)])
def test_a_killed_driver_resumes_to_the_result_of_an_unbroken_run(tmp_path, strategy, workers):
    assert soak["soak"](strategy, 2, tmp_path, workers=workers) == 2


def test_the_check_for_processes_sees_an_orphan_with_its_own_session_and_environment():
    with pytest.raises(AssertionError, match=r"left behind.*sleep"), soak["leaving_no_process"](patience=0.5):
        subprocess.run(["sh", "-c", "env -i sleep 60 &"], start_new_session=True, check=True)


@pytest.mark.parametrize(
    ("moment", "number"),
    [
        ("gcs_server", signal.SIGKILL),
        ("dashboard/agent.py", signal.SIGKILL),
        ("dashboard/agent.py", signal.SIGTERM),
        ("default_worker.py", signal.SIGKILL),
        ("sleep 600", signal.SIGKILL),
    ],
    ids=["ray starts", "agents start", "sigterm as agents start", "a worker starts", "an objective's grandchild"],
)
def test_a_killed_driver_leaves_no_process_and_no_folder_of_rays_and_spares_its_group(tmp_path, moment, number):
    (tmp_path / "train.py").write_text("import os\ndef run(config):\n    return os.system('sleep 600; true')\n")
    (tmp_path / "study.yaml").write_text("{objective: train.py:run, goal: minimize, parameters: {x: [1, 2]}}")
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as scratch,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0) as neighbour,
    ):
        with soak["leaving_no_process"]():
            driver = psutil.Popen(
                [HPSEARCH, "run", "study.yaml", "--workers", "1"],
                cwd=tmp_path,
                env=os.environ | {"RAY_TMPDIR": scratch, "TMPDIR": str(tmp_path)},
                process_group=neighbour.pid,
            )
            while not has_started(driver, moment):
                assert driver.poll() is None
                time.sleep(0.1)
            assert any(Path(scratch).iterdir())
            driver.send_signal(number)
            assert driver.wait(60) == (130 if number == signal.SIGTERM else -number)
        assert not any(Path(scratch).iterdir())
        assert neighbour.poll() is None


def test_the_reaper_acts_though_a_fork_of_the_killed_driver_lives_on(tmp_path):
    driver = f"""
import os, pathlib, time
from hpsearch.execution.ray.reaper import reaped
folder = pathlib.Path({str(tmp_path)!r})
with reaped(["sh", "-c", "sleep 600 & echo started; wait"], {{}}, folder, (folder / "log").open("wb")):
    while not (folder / "log").read_text():
        time.sleep(0.1)
    if os.fork():
        os.kill(os.getpid(), 9)
    while folder.exists():
        time.sleep(0.1)
    os._exit(0)
"""
    with soak["leaving_no_process"]():
        assert subprocess.run([sys.executable, "-c", driver]).returncode == -signal.SIGKILL


def has_started(driver, words):
    """The raylet's own arguments hold the commands of all that it starts, so only a command's first words count."""
    with suppress(psutil.NoSuchProcess):
        return any(words in " ".join(process.cmdline()[:3]) for process in driver.children(recursive=True))


@pytest.mark.usefixtures("no_process_left")
@pytest.mark.parametrize("first", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
def test_a_live_study_is_read_refused_to_a_second_writer_and_interrupted(cli, tmp_path, first):
    """Ctrl-C is then held down, so that one lands in every phase of the clean-up and of Python's exit."""
    (tmp_path / "study.yaml").write_text(soak["STUDY"] + "budget: 1000\n")
    driver = subprocess.Popen(
        [HPSEARCH, "run", "study.yaml", "--out", "my study"],
        cwd=tmp_path,
        env=os.environ | {"SOAK_PAUSE": "0.1"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    )
    try:
        while not soak["spent"](tmp_path / "my study"):
            assert driver.poll() is None
            time.sleep(0.1)
        assert json.loads(cli("status", "my study", "--json").stdout)["state"] == "running"
        assert "in use" in cli("resume", "my study", status=2).stderr
        assert "already holds a study" in cli("run", "study.yaml", "--out", "my study", status=2).stderr
        cli("export", "my study", "trials.csv")
    finally:
        driver.send_signal(first)
        while first == signal.SIGINT and driver.poll() is None:
            os.killpg(driver.pid, signal.SIGINT)
            time.sleep(0.002)
        words = driver.communicate(timeout=60)[1]
    assert (driver.returncode, words.count("\n")) == (130, 1), words
    assert words.endswith("hpsearch resume 'my study'\n")
    assert json.loads(cli("status", "my study", "--json").stdout)["state"] == "interrupted"


def test_ctrl_c_while_python_exits_keeps_the_status(cli, tmp_path):
    (tmp_path / "train.py").write_text(
        "import builtins, os, signal\n"
        "class Late:\n"
        "    def __del__(self, kill=os.kill, me=os.getpid(), number=int(signal.SIGINT)):\n"
        "        kill(me, number)\n"
        "builtins.late = Late()\n"
        "signal.raise_signal(signal.SIGINT)\n"
    )
    (tmp_path / "study.yaml").write_text("{objective: train.py:run, goal: minimize, parameters: {x: [1, 2]}}")
    assert "Traceback" not in cli("run", "study.yaml", status=130).stderr


def test_a_refused_address_is_one_line(cli, tmp_path):
    (tmp_path / "study.yaml").write_text(soak["STUDY"])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = cli("run", "study.yaml", "--address", f"127.0.0.1:{closed.getsockname()[1]}", status=2)
    assert re.fullmatch(r"error: address: no Ray cluster answers at .*\n", done.stderr)


def test_the_address_of_a_web_server_such_as_rays_dashboard_is_refused(tmp_path):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        with pytest.raises(InputError, match="another service"), ray_session(address, tmp_path / "ray.log"):
            pass


@pytest.mark.usefixtures("no_process_left")
def test_a_ray_without_an_option_that_we_need_gives_its_cause_and_its_log(tmp_path, monkeypatch):
    monkeypatch.setattr(head, "_OPTIONS", [*head._OPTIONS, "--gone"])
    with pytest.raises(SearchError, match=r"cannot start.*No such option"), ray_session(None, tmp_path / "ray.log"):
        pass
    assert "--gone" in (tmp_path / "ray.log").read_text()


@pytest.mark.usefixtures("no_process_left")
def test_a_ray_that_never_tells_its_address_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(internals, "_ADDRESS_FILE", "elsewhere")
    monkeypatch.setattr(head, "_START_SECONDS", 1)
    with pytest.raises(SearchError, match="no address within 1 s"), ray_session(None, tmp_path / "ray.log"):
        pass


@pytest.mark.usefixtures("no_process_left")
def test_a_good_run_logs_no_error_and_starts_no_unused_service(cli, tmp_path):
    (tmp_path / "train.py").write_text(
        "import psutil\n"
        "def run(config):\n"
        "    reaper = next(each for each in psutil.Process().parents() if 'reaper.py' in ' '.join(each.cmdline()))\n"
        "    print([each.cmdline()[:3] for each in reaper.children(recursive=True)])\n"
        "    return 0\n"
    )
    (tmp_path / "study.yaml").write_text("{objective: train.py:run, goal: minimize, parameters: {x: [1, 2]}}")
    cli("run", "study.yaml", "--workers", 1, "--out", "study")
    assert " ERROR " not in (tmp_path / "study/logs/ray.log").read_text()
    processes = (tmp_path / "study/logs/trial-1.log").read_text()
    assert "gcs_server" in processes
    assert not re.search(r"monitor\.py|dashboard\.py|ray\.util\.client", processes)


def test_a_full_disk_stops_the_search_clearly_and_it_resumes_with_room(tmp_path, in_namespaces):
    (tmp_path / "train.py").write_text(
        "def run(config, checkpoint):\n"
        "    for epoch in range(checkpoint.epoch, 9):\n"
        "        checkpoint.state = bytes(200_000)\n"
        "        yield config['x'] - epoch\n"
    )
    (tmp_path / "study.yaml").write_text(
        "{objective: train.py:run, goal: minimize, strategy: asha, budget: 6, epochs: 9,"
        " parameters: {x: {min: 1, max: 999}}}"
    )
    script = f"""
        mkdir disk; mount -t tmpfs -o size=2m none disk
        {HPSEARCH} run study.yaml --out disk/study || echo "status $?"
        mount -o remount,size=50m disk
        {HPSEARCH} resume disk/study; cp -r disk/study copied
    """
    done = in_namespaces(["--mount"], script)
    assert done.returncode == 0, done.stderr
    assert "status 1" in done.stdout
    assert re.fullmatch(
        r"error: .*(No space left|disk is full).*\nOnce mended: hpsearch resume disk/study\n", done.stderr
    )
    study = Study.open(tmp_path / "copied")
    assert study.history.spent == sum(trial.reached for trial in study.trials) == 54


@pytest.fixture
def traced(tmp_path, in_namespaces):
    """Runs a Python script on a host with an outward address and a default route. Also gives the addresses it used."""
    if not shutil.which("strace"):
        pytest.skip("needs strace")

    def run(script, calls="bind,connect,sendto,sendmsg,sendmmsg"):
        (tmp_path / "script.py").write_text(script)
        strace = f"strace -f --seccomp-bpf -qq -e trace={calls} -o calls"
        done = in_namespaces(["--net"], f"PYTHONPATH=$PWD:$PYTHONPATH {strace} {sys.executable} script.py")
        trace = (tmp_path / "calls").read_text()
        return done, set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace))

    return run


def test_a_local_search_opens_no_socket_beyond_loopback(traced):
    """Even when the program has imported Ray first."""
    done, addresses = traced(
        "from ray import tune\nimport hpsearch, time\n"
        "space = {'x': tune.uniform(0, 1)}\n"
        "study = hpsearch.search(lambda config: time.sleep(1) or config['x'], space, goal='minimize', budget=4)\n"
        "print(len(study.trials), 'trials')\n"
    )
    assert (done.stdout.splitlines()[-1:], done.stderr) == (["4 trials"], "")
    assert addresses
    assert addresses <= LOOPBACK


@pytest.mark.parametrize("change", ["it ignores the variable", "its private parts have moved"])
def test_a_ray_that_cannot_be_kept_on_loopback_is_refused_before_it_opens_a_port(tmp_path, traced, change):
    if change == "it ignores the variable":
        (tmp_path / "sitecustomize.py").write_text(
            "import os\nos.environ.pop('RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER', None)\n"
        )
    done, bound = traced(
        "import hpsearch, ray, sys\n"
        "del sys.modules['ray._private.ray_constants']\n"
        "try:\n"
        "    hpsearch.search(lambda config: 0, {'x': [1, 2]}, goal='minimize', progress=False)\n"
        "except hpsearch.SearchError as error:\n"
        "    print(error)\n",
        calls="bind",
    )
    assert re.fullmatch(r"Ray cannot start on this machine: it would listen beyond loopback.*\n", done.stdout)
    assert ("imported before the search" in done.stdout) == (change == "its private parts have moved")
    assert bound <= LOOPBACK


def test_a_program_uses_a_ray_of_its_own_before_and_after_searches(tmp_path, in_namespaces):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    (tmp_path / "script.py").write_text(
        "import hpsearch, ray\n"
        "def own():\n"
        "    with ray.init('local', num_cpus=1, include_dashboard=False):\n"
        "        print(ray.get(ray.remote(ray.util.get_node_ip_address).remote()))\n"
        "def search():\n"
        "    print(len(hpsearch.search(lambda config: 0, {'x': [1, 2]}, goal='minimize', progress=False).trials))\n"
        "own(), search(), search(), own()\n"
    )
    script = f"mount -t tmpfs none /mnt; HOME=$PWD RAY_TMPDIR=/mnt {sys.executable} script.py"
    done = in_namespaces(["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"], script)
    assert done.stdout.split() == ["192.0.2.1", "2", "2", "192.0.2.1"], done.stderr
