import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from hpsearch import InputError
from hpsearch.objectives.command.objective import CommandObjective, arguments
from hpsearch.objectives.protocol import Setup


def start(script, epochs=1, metric="loss", config=None):
    objective = CommandObjective([sys.executable, "-c", script], Path(), epochs_stated=epochs > 1)
    return objective.start(Setup(config or {}, 7, epochs, metric))


def wait_until_gone(process):
    deadline = time.monotonic() + 30
    while psutil.pid_exists(process) and psutil.Process(process).status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_settings_arrive_as_plain_arguments(capsys):
    config = {"name": "a b; $(touch x) `y`", "rate": -1e-05, "flag": True, "layers": [64, 32]}
    start("import sys, json; print(json.dumps(sys.argv[1:]))", config=config).step()
    expected = ["--name=a b; $(touch x) `y`", "--rate=-1e-05", "--flag=true", "--layers=[64, 32]"]
    assert json.loads(capsys.readouterr().out) == expected


def test_placeholders_put_settings_where_a_program_wants_them():
    setup = Setup({"rate": 0.1, "name": "{rate}", "depth": 3}, 7, 5)
    command = ["go", "-r", "{rate}", "{name}", "seed={seed}", "{other}"]
    assert arguments(command, setup) == ["go", "-r", "0.1", "{rate}", "seed=7", "{other}", "--depth=3"]


@pytest.mark.parametrize(
    ("printed", "metric", "result"),
    [
        ('{"loss": 0.5, "acc": 1}', "loss", {"loss": 0.5, "acc": 1}),
        ("starting lr=0.1\nepoch 1/3 - loss: 5e-1, val/acc=.9.", "loss", {"loss": 0.5, "val/acc": 0.9}),
        ('{"x": 1}\n{"level": "info", "pid": 4}\nloss = 2', "loss", {"loss": 2}),
        ("{'loss': 0.3, 'lr': 1e-05}", "loss", {"loss": 0.3, "lr": 1e-05}),
        ("score: 4", None, {"score": 4}),
        ("warming up\n0.25", None, {"value": 0.25}),
        ("val_loss=1 acc=2", "loss", {"val_loss": 1, "acc": 2}),  # so that the wrong name can be shown
    ],
)
def test_metrics_are_read_from_printed_lines(printed, metric, result):
    assert start(f"print({printed!r})", metric=metric, config={"x": 1}).step() == result


def test_each_line_is_an_epoch_and_the_program_gets_to_finish(tmp_path):
    script = "import time\nfor e in 1, 2: print(f'loss={e}')\n"
    script += f"print('best loss=1'); time.sleep(0.2); open({str(tmp_path / 'model')!r}, 'w')"
    training = start(script, epochs=2)
    assert [training.step(), training.step()] == [{"loss": 1}, {"loss": 2}]
    assert (tmp_path / "model").exists()


def test_several_results_are_never_mistaken_for_one():
    with pytest.raises(InputError, match="more than one result"):
        start("print('loss=1'); print('loss=0')").step()


@pytest.mark.parametrize(
    ("printed", "metric", "message"),
    [
        ("train loss: 1\nval loss: 2\n" * 3, "loss", "one line an epoch"),
        ("epoch 1 batch 1 loss=1\nepoch 1 batch 2 loss=1", "loss", "one line an epoch"),
        ("train loss: 1, val loss: 2", "loss", "twice on the line"),
        ("loss=3\nloss=2\nloss=1", None, "say which one"),
    ],
)
def test_lines_that_could_be_read_in_two_ways_are_refused(printed, metric, message):
    training = start(f"print({printed!r})", epochs=3, metric=metric)
    with pytest.raises(InputError, match=message):
        [training.step() for _ in range(3)]


def test_a_failure_shows_the_programs_last_words():
    with pytest.raises(ChildProcessError, match=r"status 1\n(.|\n)*ZeroDivisionError"):
        start("1 / 0").step()
    with pytest.raises(InputError, match="no program 'pyhton'"):
        CommandObjective(["pyhton"], Path(), False)


WITH_CHILD = "import subprocess, time; print('loss =', subprocess.Popen(['sleep', '1000']).pid); time.sleep({})"


@pytest.mark.parametrize("lingers", [0, 1000])
def test_children_end_with_the_program(lingers):
    training = start(WITH_CHILD.format(lingers), epochs=5)
    child = int(training.step()["loss"])
    if lingers:
        training.close()
    else:
        assert training.step() is None
    wait_until_gone(child)


def test_children_end_when_the_worker_is_killed():
    script = (
        "import sys, time, pathlib; from hpsearch.objectives import protocol\n"
        "from hpsearch.objectives.command.objective import CommandObjective\n"
        f"words = [sys.executable, '-c', {WITH_CHILD.format(1000)!r}]\n"
        "objective = CommandObjective(words, pathlib.Path(), True)\n"
        "training = objective.start(protocol.Setup({}, 0, 5, 'loss')); training.step(); time.sleep(1000)"
    )
    with subprocess.Popen([sys.executable, "-uc", script], stdout=subprocess.PIPE, text=True) as worker:
        child = int(worker.stdout.readline().split()[-1])
        os.kill(worker.pid, signal.SIGKILL)
    wait_until_gone(child)
