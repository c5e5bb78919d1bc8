"""Paused trials' states and the models that may yet win, kept as files by the driver.

A file is written before the epoch that it belongs to is recorded, and what it replaces is removed after. So
whenever the driver is killed, the files that the record points to are there.
"""

import math
from pathlib import Path

from hpsearch.history import State, Trial
from hpsearch.study.study import Study
from hpsearch.util.files import write_whole


class CheckpointStore:
    def __init__(self, study: Study, folder: Path, cap: int, every_model: bool = False) -> None:
        self._study, self._folder, self._cap, self._every_model = study, folder, cap, every_model
        self._sizes: dict[str, dict[tuple[int, int], int]] = {"state": {}, "model": {}}
        folder.mkdir(exist_ok=True)
        for file in folder.iterdir():
            trial, _, epoch = file.stem.partition("-")
            if file.suffix[1:] in self._sizes and trial.isdigit() and epoch.isdigit():
                self._sizes[file.suffix[1:]][int(trial), int(epoch)] = file.stat().st_size
            elif file.name.startswith("."):  # a temporary file that a killed driver left
                file.unlink()
        for each in study.trials:
            if each.saved and (each.number, each.saved) not in self._sizes["state"]:
                study.forget(each.number)
        recorded = {("state", each.number, each.saved) for each in study.trials}
        recorded |= {("model", each.number, each.scored_epoch) for each in study.trials if each.scored_epoch}
        for stale in {(kind, *key) for kind, sizes in self._sizes.items() for key in sizes} - recorded:
            self._remove(*stale)

    def put(self, kind: str, trial: Trial, epoch: int, content: bytes) -> None:
        write_whole(self._file(kind, trial.number, epoch), content)
        self._sizes[kind][trial.number, epoch] = len(content)

    def state(self, trial: Trial) -> bytes | None:
        return self._read("state", trial.number, trial.saved)

    def model(self, trial: Trial) -> bytes | None:
        """The model of the epoch that gave its score."""
        return self._read("model", trial.number, trial.scored_epoch or 0)

    def snapshot_threshold(self, trial: Trial, epoch: int) -> float | None:
        """The loss up to which this epoch gives a model to keep; None if it gives none."""
        if epoch <= trial.reached:  # a repeat, which may make up for an evicted model
            is_gone = epoch == trial.scored_epoch and (trial.number, epoch) not in self._sizes["model"]
            return math.inf if is_gone and self._may_win(trial) else None
        return min(self._to_beat(), trial.loss if trial.score == "best" else math.inf)

    def remove_stale(self, trial: Trial, *epochs: int) -> None:
        """Remove what the record no longer points to, given the epochs at which this trial may have a state."""
        for epoch in epochs:
            if epoch != trial.saved:
                self._remove("state", trial.number, epoch)
        for number, epoch in list(self._sizes["model"]):
            if epoch != (owner := self._study.trials[number]).scored_epoch or not self._may_win(owner):
                self._remove("model", number, epoch)
        self._evict(self._cap)

    def shrink(self) -> None:
        """At a search's end, keep only the states that a larger budget is most likely to continue."""
        self._evict(max(10**8, 3 * sum(max(sizes.values(), default=0) for sizes in self._sizes.values())))

    def _to_beat(self) -> float:
        history = self._study.history
        return history.leader.loss if history.leader and history.any_finished and not self._every_model else math.inf

    def _may_win(self, trial: Trial) -> bool:
        """Only a finished trial rules others out, since an unfinished one may still fail or diverge."""
        if trial.state is State.FINISHED and not self._every_model:
            return trial is self._study.history.leader
        return trial.loss <= self._to_beat()

    def _evict(self, cap: int) -> None:
        trials, leader = self._study.trials, self._study.history.leader
        sizes = {("state", *key): size for key, size in self._sizes["state"].items()}
        if not self._every_model:
            sizes |= {
                ("model", *key): size for key, size in self._sizes["model"].items() if trials[key[0]] is not leader
            }
        excess = sum(sizes.values()) - cap
        if excess <= 0:
            return
        idle = [key for key in sizes if not trials[key[1]].pending]
        for kind, number, epoch in sorted(idle, key=lambda key: (-trials[key[1]].loss, key[1:], key[0] == "model")):
            excess -= sizes[kind, number, epoch]
            self._study.forget(number)  # without its model too, it must train again
            self._remove(kind, number, epoch)
            if excess <= 0:
                return

    def _read(self, kind: str, trial: int, epoch: int) -> bytes | None:
        return self._file(kind, trial, epoch).read_bytes() if (trial, epoch) in self._sizes[kind] else None

    def _remove(self, kind: str, trial: int, epoch: int) -> None:
        if self._sizes[kind].pop((trial, epoch), None) is not None:
            self._file(kind, trial, epoch).unlink(missing_ok=True)

    def _file(self, kind: str, trial: int, epoch: int) -> Path:
        return self._folder / f"{trial}-{epoch}.{kind}"
