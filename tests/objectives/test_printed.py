"""What programs print is read rightly or refused, and never guessed at."""

import json
import math
import subprocess
import sys
from contextlib import closing
from itertools import islice
from pathlib import Path

import pytest

from hpsearch import Study
from hpsearch.objectives.command.objective import CommandObjective
from hpsearch.objectives.protocol import Setup
from hpsearch.study.metrics import ResultError, read_result


def start(command, epochs, metric):
    return CommandObjective(command, Path(), epochs_stated=True).start(Setup({}, 0, epochs, metric))


def curve(command, epochs=3, metric="loss"):
    """The values of one whole training, taken as a worker takes them."""
    with closing(start(command, epochs, metric)) as training:
        return [read_result(result, metric)[0] for result in islice(iter(training.step, None), epochs)]


def first_result(command):
    with closing(start(command, 3, "loss")) as training:
        return training.step()


@pytest.fixture
def read(tmp_path):
    def print_and_read(printed, epochs=3, metric="loss"):
        (file := tmp_path / "printed").write_bytes(printed.encode())
        return curve(["cat", str(file)], epochs, metric)

    return print_and_read


def three(template, first=1):
    """Three epochs, whose losses are 3, 2 and 1."""
    return "".join(template.replace("#", str(first + index)).replace("$", str(3 - index)) for index in range(3))


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("1.5E+03", 1500),
        ("−0.5", -0.5),
        ("0.5.", 0.5),
        ("0.5,acc=1", 0.5),
        ("0.5 x1=3", 0.5),
        ("0.5 / acc=1", 0.5),
        ("0.25 100 images", 0.25),
        ("93.5%", 93.5),
        ("0.5 ± 0.1", 0.5),
        ("0.5+0.1", 0.5),
        ("'0.5'", 0.5),
        ("\x1b[1;32m0.5\x1b[0m", 0.5),
        ("tensor(0.3)", 0.3),
        ("tensor([3.], device='cuda:0', grad_fn=<AddBackward0>)", 3),
        ("np.float64(0.3)", 0.3),
        ("tf.Tensor(0.3, shape=(), dtype=float32)", 0.3),
        ("Array(0.3, dtype=float32)", 0.3),
        *((written, math.inf) for written in ("Infinity", "inf", "+Inf", "∞", "tensor(inf)")),
        ("-Infinity", -math.inf),
        *((written, math.nan) for written in ("NaN", "-nan", "-nan(ind)", "np.float32(nan)")),
    ],
)
def test_a_number_is_read_in_any_plain_spelling(read, written, value):
    assert read(f"loss: 7\nloss: {written}\n", epochs=2) == pytest.approx([7, value], nan_ok=True)


@pytest.mark.parametrize(
    "written",
    [
        *("1,234.5", "1,234", "0,5", "1.234,5", "1 234.5", "1\u202f234", "1'234", "1_234", "45/50", "45 / 50 (90%)"),
        *("45 of 50", "1.2k", "12ms", "1:30", "1.0D-03", "3 x 10^-2", "0.5 -> 0.4", "1.#INF", "tensor([0.1, 0.2])"),
        *("[0.1 0.2]", "None", "N/A", "diverged", ""),
    ],
)
@pytest.mark.parametrize("printed", ["loss: 3\nloss: {}\nloss: 1\n", "epoch 1 loss: 3\nepoch 2 loss: {}\n"])
def test_any_other_value_is_refused_with_its_line(read, printed, written):
    with pytest.raises(ResultError, match="print one plain number") as refusal:
        read(printed.format(written))
    assert repr(printed.format(written).splitlines()[1].strip()) in str(refusal.value)


@pytest.mark.parametrize(
    ("printed", "metric"),
    [
        (three("epoch # loss=$\n", first=0), "loss"),
        (three("Epoch [#/3], loss: $\r\n"), "loss"),
        ("\ufeff" + three('{"epoch": #, "loss": $}\n'), "loss"),
        (three('{"epoch": #, "scores": {"loss": $}}\n') + '{"test": 9}', "loss"),
        (three("2026-01-0# 10:00:0#,123 INFO [train.py:12] \x1b[31mloss\x1b[0m = $\n"), "loss"),
        (three("INFO:root:Epoch #/3\n-----\nloss: $\nEpoch #: saved\n"), "loss"),
        (three("epoch # loss=$\n" * 2), "loss"),  # two handlers for one log
        (three("step #00/300 loss=$\n"), "loss"),
        (three("step #99/300 loss=$\n", first=0), "loss"),
        (three("Epoch # loss=$ accuracy 0.9 [9000/10000]\n"), "loss"),
        (three("Epoch # [937/938] loss=$\n"), "loss"),
        (three("[1/5] Epoch # loss=$\n"), "loss"),
        (three("epoch # lr 0.1 batch 64 loss=$\n"), "loss"),
        (three("epoch # loss=$ [00:12, 250 img/s]\n"), "loss"),
        (three("loss=$ epoch: 12.5 s\n"), "loss"),
        ("{'loss': 3, 'epoch': 0.99}\n{'loss': 2, 'epoch': 1.98}\n{'loss': 1, 'epoch': 2.97}\n", "loss"),
        ("Epoch 1: saving checkpoint\n" + three("loss=$\n"), "loss"),
        ("Epoch 0\nloss=3\nEpoch 1\nEpoch 00002: reducing learning rate\nloss=2\nEpoch 2 (last)\nloss=1\n", "loss"),
        ("Epoch 0: warm-up\nloss=3\nEpoch 1\nloss=2\nEpoch 2\nloss=1\n", "loss"),
        (three("Epoch #\nloss=$\n", first=0) + "Epoch 00003: early stopping\ntest loss=9\n", "loss"),
        (three('{"best": {"epoch": 1}, "epoch": #, "loss": $}\n'), "loss"),
        (three("INFO {'args': {'epoch': 3}, 'loss': $}\n"), "loss"),
        (three("50%\n1/2\ntensor([1., 2.])\n$\n"), None),
        (three("\r50%\r100%\r$\n"), None),
        (three("loss=$ time/epoch: 1.5\nEpoch # is done\n"), "loss"),
        (three("epoch # loss=$\nnew best loss: $\n") + "test loss: 9\n", "loss"),
        (three("iter 10: loss 9\nepoch # loss=$\n"), "loss"),
        ("Namespace(loss='mse', epoch=3)\nepoch: 3\nloss: mse\n" + three("loss=$\n"), "loss"),
        ("train.py:9: UserWarning: slow\n  loss = 0.5 * error\n" + three("  loss=$\n"), "loss"),
        (three("train loss: 9\nval loss: $\n"), "val loss"),
        (three("\rbatch 1/2\rbatch 2/2\repoch # loss=$\n"), "loss"),
        (three("\rEpoch # step 1/2 loss=9\rEpoch # step 2/2 loss=8 val_loss=$\n"), "val_loss"),
        (three("\rEpoch # ━━━━━ 4/4 loss: 9\r\x1b[2Kepoch # loss=$\n"), "loss"),  # Rich
        (three("loss=9\rloss=8\r\nepoch # loss=$\n"), "loss"),
        (three("loss=9\b\b\b\b\b\bloss=8\nepoch # loss=$\n"), "loss"),
        (three("\r  \r$\n"), None),
        (three("tensor($.)\n"), None),
        (three("[#]\ttrain-rmse:9.00000\tval-rmse:$.00000\n", first=0), "val-rmse"),  # XGBoost
        (three("[#]\ttraining's l2: 9\tvalid_1's l2: $\n") + "[2]\ttraining's l2: 9\tvalid_1's l2: 2", "valid_1's l2"),
        (three("{'loss': '9', 'epoch': '0.5'}\n{'eval_loss': '$', 'epoch': '#'}\n"), "eval_loss"),  # Hugging Face
        (three("\r1/2 [=>..] - ETA: 1s - loss: 9.0000\b\b\r2/2 [====] - 1s 2ms/step - loss: $.0000\n"), "loss"),
        pytest.param(three("\rbatch loss=9".ljust(1000) * 1100 + "\nepoch # loss=$\n"), "loss", id="a very long bar"),
    ],
)
def test_each_epochs_line_is_found_among_the_others(read, printed, metric):
    assert read(printed, metric=metric) == [3, 2, 1]


@pytest.mark.parametrize(
    ("printed", "message"),
    [
        ("epoch 0 loss=9\n" + three("epoch # loss=$\n"), "print none before training"),
        ("initial loss=9\n" + three("loss=$\n"), "both 'initial loss=9' and 'loss=3'"),
        ("loss=9\n" + three("Epoch #/3\nloss=$\n"), "both 'loss=9' and 'loss=3'"),
        (three("loss=9\nloss=$\n"), "more than the 3 results"),
        (three("epoch # loss=$\n", first=4), "first result is for epoch 4"),
        (three("Starting epoch #\nloss=$\n", first=4), "first result is for epoch 4"),
        ("epoch 1 loss=3\nepoch 3 loss=2\n", "epoch 1 is followed by epoch 3"),
        ('{"epoch": 1, "loss": 3}\n{"epoch": 1, "loss": 2}\n', "epoch 1 is followed by epoch 1"),
        (three("epoch # loss=$\n") + "epoch 1 loss=9\n", "epoch 3 is followed by epoch 1"),  # the next fold
        ("[0]\tloss:3\n[10]\tloss:2\n", "epoch 0 is followed by epoch 10"),
        ("Epoch 1\n" + three("loss=$\n"), "one line an epoch"),
        (three("epoch # train loss=9\nval loss=$\n"), "one line an epoch"),
        ("loss=3\nloss=2\ntuned loss=1\ntuned loss=0\n", "one line an epoch"),
        (three("epoch # loss $\n") + "best loss: 1\n", "cannot read loss on the line 'epoch 3 loss 1'"),
        ("loss=3\nloss=2\nloss is nan, giving up\n", "ended early with 'loss is nan"),
        ('{"loss": 3}\n{"loss": null}\n{"loss": 1}\n', "cannot read loss"),
        ("epoch  loss\n1  3\n", "cannot read loss on the line 'epoch  loss'"),
        (three("\repoch # loss=9\repoch # loss=$\n"), "progress bar"),
        (three("\rEpoch # step 1/2 loss=9\rEpoch # step 2/2 loss=8 val_loss=$\n"), "progress bar"),
        (three("\rTraining 1/2 loss=9 eta 3s\r   \rDone 2/2 loss=8\n"), "progress bar"),
        ("initial loss=9\n" + three("\rloss=8\rloss=$\n"), "progress bar"),
        ("Epoch 1/1 ━━━━━ 4/4 0:00:00 • 0:00:00 52it/s acc: 1\n" + " " * 45 + "loss: 3\n", "progress bar"),  # Lightning
    ],
)
def test_output_that_could_be_read_in_two_ways_is_refused(read, printed, message):
    with pytest.raises(ResultError, match=message):
        read(printed)


@pytest.mark.parametrize(
    "line",
    [
        "epoch {epoch} batch {batch} loss={loss}",
        "Epoch [{epoch}/3], Step [{batch}00/200], loss: {loss}",
        "step {step}/6 loss={loss}",
        "{{'loss': {loss}, 'epoch': {half}}}",
        "{{'loss': {loss}, 'epoch': {most}}}",
    ],
)
def test_a_line_for_each_batch_never_makes_a_whole_training(read, line):
    lines = [
        line.format(epoch=1 + n // 2, batch=1 + n % 2, step=1 + n, loss=9 - n, half=(1 + n) / 2, most=(1 + n) * 0.75)
        for n in range(6)
    ]
    with pytest.raises(ResultError, match=r"one line an epoch|more than the 3 results"):
        read("\n".join(lines))


def test_a_trial_that_is_stopped_after_one_result_is_not_scored_by_a_wrong_one():
    with pytest.raises(ResultError):
        first_result(["echo", "loss: 45/50"])


@pytest.mark.parametrize(
    "printed",
    ["0,5", "3\n0,5", "45/50", "1 0.5", "loss: 0,5", "a=1 a=2", "a: 0.9\nTime: 12.3s", '{"train": 1}\n{"val": 2}'],
)
def test_without_a_metrics_name_the_one_number_must_be_plain(read, printed):
    with pytest.raises(ResultError, match=r"cannot read|which one"):
        read(printed, metric=None)


def test_a_program_may_stop_early_or_go_on_for_longer(read):
    assert read(three("epoch # loss=$\n") + "Epoch 3: early stopping\nloss=9\n", epochs=5) == [3, 2, 1]
    assert read(three("epoch # loss=$\n"), epochs=2) == [3, 2]


def test_a_single_result_stands_alone(read):
    assert read("epoch 50 loss=2\n   loss   2.00   100\nbest loss: 2\n", epochs=1) == [2]
    with pytest.raises(ResultError, match="both 'train loss: 1' and 'val loss: 2'"):
        read("train loss: 1\nval loss: 2\n", epochs=1)


@pytest.mark.parametrize(
    "last_words",
    [
        'Traceback (most recent call last):\n  File "a.py", line 1\n    loss = 1 / n\nValueError: loss=9 is too high\n',
        "error: loss=9,999 is too high\n",
        "loss=0.0",  # cut short
    ],
)
def test_the_last_words_of_a_failing_program_are_neither_read_nor_refused(last_words):
    with pytest.raises(ChildProcessError, match="status 1"):
        first_result(["sh", "-c", 'printf "$0"; exit 1', last_words])


TQDM = """
from tqdm import tqdm, trange
for epoch in (epochs := {epochs}):
    for batch in (bar := trange(4, mininterval=0, {options})):
        bar.set_postfix(loss=9 + batch, rates=[0.1])
    {report}(f"epoch {{epoch}} loss={{3 - epoch}}")
"""


@pytest.mark.parametrize(
    ("epochs", "options", "report"),
    [
        ("range(3)", "", "print"),
        ("range(3)", "leave=False", "print"),
        ("range(3)", "bar_format='{n}{postfix}'", "print"),
        ("trange(3, postfix={'loss': 9})", "leave=False", "print"),
        ("trange(3, postfix={'loss': 9})", "", "tqdm.write"),
    ],
)
def test_tqdm_bars_are_no_results(epochs, options, report):
    assert curve([sys.executable, "-c", TQDM.format(epochs=epochs, options=options, report=report)]) == [3, 2, 1]
    with pytest.raises(ResultError, match=r"progress bar.*epoch 1 loss=0\.31"):
        curve([sys.executable, "-c", TQDM.format(epochs=epochs, options=options, report="len")])


KERAS = """
import contextlib, json, time, keras, numpy as np
x = np.linspace(0, 1, 24)[:, None]
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
slow = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda batch, logs: time.sleep(0.06))  # so each is drawn
talkative = keras.callbacks.ModelCheckpoint("model.keras", verbose=1)
histories = {}
for name, verbose, callbacks in [("bars", 1, [slow]), ("broken bars", 1, [slow, talkative]), ("lines", 2, [])]:
    with open(name, "w") as file, contextlib.redirect_stdout(file):
        fit = model.fit(x, x + 5, 8, epochs=3, verbose=verbose, callbacks=callbacks, validation_data=(x, x))
        print("Test loss:", model.evaluate(x, -x, verbose=verbose))
    histories[name] = fit.history
print(json.dumps(histories))
"""


def test_what_keras_prints_gives_its_history(tmp_path):
    done = subprocess.run([sys.executable, "-c", KERAS], cwd=tmp_path, capture_output=True, check=True)
    for name, history in json.loads(done.stdout).items():
        for metric in ("loss", "val_loss"):
            assert curve(["cat", str(tmp_path / name)], metric=metric) == pytest.approx(history[metric], abs=1e-4)


def test_the_setting_with_the_best_epochs_wins_whatever_its_batches_show(cli, tmp_path):
    (tmp_path / "train.py").write_text(
        "import sys, tqdm\n"
        "x = int(sys.argv[1])\n"
        "for epoch in range(3):\n"
        "    for batch in (bar := tqdm.trange(4)):\n"
        "        bar.set_postfix(loss=-x)\n"
        "    print(f'epoch {epoch} loss={x - epoch}')\n"
    )
    (tmp_path / "study.yaml").write_text(
        'command: [python, train.py, "{x}"]\nmetric: {name: loss, goal: minimize}\nepochs: 3\nstrategy: grid\n'
        "workers: 1\nparameters: {x: [5, 6]}"
    )
    cli("run", "study.yaml", "--out", "study")
    assert sorted(list(trial.values) for trial in Study.open(tmp_path / "study").trials) == [[5, 4, 3], [6, 5, 4]]


def test_a_refusal_is_told_even_if_only_one_trial_gets_far_enough_to_show_it(cli, tmp_path):
    (tmp_path / "study.yaml").write_text(
        "command: [sh, -c, 'for e in $(seq 0 9); do echo epoch $e loss=$e; done']\n"
        "metric: {name: loss, goal: minimize}\nepochs: 9\nbudget: 2\nstrategy: asha\nworkers: 1\n"
        "parameters: {x: {min: 0.0, max: 1.0}}"
    )
    assert "print none before training" in cli("run", "study.yaml", "--out", "study", status=2).stderr
    assert not (tmp_path / "study" / "best.yaml").exists()
