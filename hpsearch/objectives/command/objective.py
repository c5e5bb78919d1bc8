"""Any program as the objective: settings go in as arguments, and metrics come out as printed lines."""

import io
import os
import re
import shutil
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from hpsearch.errors import InputError
from hpsearch.objectives.command.printed import LineReader
from hpsearch.objectives.command.progress_bars import bars_and_lines
from hpsearch.objectives.protocol import Objective, Result, Setup, Training
from hpsearch.space.values import label

# The leader of the program's process group. It kills the group when its stdin closes, as it does if the worker dies.
_REAPER = ["sh", "-c", "read line; kill -s KILL 0"]


class CommandObjective(Objective):
    pausable = False

    def __init__(self, command: Sequence[str], folder: Path, epochs_stated: bool) -> None:
        program = command[0]
        if not shutil.which(folder / program if os.sep in program else program, path=_search_path()):
            raise InputError(f"command: there is no program {program!r} that can be run")
        self._command, self._epochs_stated = list(command), epochs_stated

    def start(self, setup: Setup) -> Training:
        return _CommandTraining(arguments(self._command, setup), setup, self._epochs_stated)


def arguments(command: list[str], setup: Setup) -> list[str]:
    """Each setting replaces its `{name}` in the command, or else is added as `--name=value`."""
    settings = {name: label(value) for name, value in setup.config.items()}
    known = {"seed": str(setup.seed), "epochs": str(setup.epochs)} | settings
    placed = [re.sub(r"\{([^{}]+)\}", lambda match: known.get(match[1], match[0]), part) for part in command]
    added = [name for name in settings if not any(f"{{{name}}}" in part for part in command)]
    return placed + [f"--{name}={settings[name]}" for name in added]


class _CommandTraining(Training):
    def __init__(self, command: list[str], setup: Setup, epochs_stated: bool) -> None:
        self._epoch, self._epochs = 0, setup.epochs
        self._reader = LineReader(setup, epochs_stated)
        self._last_lines: deque[str] = deque(maxlen=20)
        self._reaper = subprocess.Popen(_REAPER, stdin=subprocess.PIPE, process_group=0)
        variables = {"PATH": _search_path(), "PYTHONUNBUFFERED": "1", "HPSEARCH_SEED": str(setup.seed)}
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | variables,
                process_group=self._reaper.pid,
            )
        except BaseException:
            self._reaper.communicate()
            raise
        assert self._process.stdout
        # Popen's own text mode would turn a progress bar's carriage returns into line ends.
        self._output = io.TextIOWrapper(self._process.stdout, "utf-8-sig", "replace", newline="\n")
        self._chunks = bars_and_lines(self._output)
        self._exit_watcher = threading.Thread(target=self._end_children_after_exit, daemon=True)
        self._exit_watcher.start()

    def step(self) -> Result | None:
        result = self._next_result()
        if result is not None:
            self._epoch += 1
            # Let the program run to its end, since it may save a model after the last epoch.
            if self._epoch == self._epochs:
                self._next_result()
        return result

    def close(self) -> None:
        self._process.kill()
        self._exit_watcher.join()
        self._output.close()

    def _next_result(self) -> dict[str, float] | None:
        for printed, frames, line, overwritten in self._chunks:
            print(printed, end="")  # the worker keeps it as this trial's output
            self._last_lines.append((line or "".join(frames[-1:]))[-2000:])
            for frame in frames:
                self._reader.see_bar(frame)
            # A line without a newline is the last, and may have been cut short by a crash.
            if line and not printed.endswith("\n"):
                self._check_status()
            if result := self._reader.read(line, overwritten):
                return result
        self._check_status()
        return self._reader.end()

    def _check_status(self) -> None:
        if status := self._process.wait():
            raise ChildProcessError("\n".join([f"the command ended with status {status}", *self._last_lines]))

    def _end_children_after_exit(self) -> None:
        self._process.wait()
        self._reaper.communicate()


def _search_path() -> str:
    # As a last resort, `python` is the one that runs hpsearch.
    return os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
