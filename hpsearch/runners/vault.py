"""Paused trials' states and the best models, kept as files by the driver.

A file is written before the epoch that it belongs to is told, and what it replaces is removed after. So whenever
the driver is killed, the files that the record points to are there.
"""

from pathlib import Path

from hpsearch.atomic import write_whole
from hpsearch.history import Trial
from hpsearch.study import Study


class Vault:
    def __init__(self, study: Study, folder: Path, cap: int, every_model: bool = False) -> None:
        self._study, self._folder, self._cap, self._every_model = study, folder, cap, every_model
        self._sizes: dict[str, dict[tuple[int, int], int]] = {"state": {}, "model": {}}
        folder.mkdir(exist_ok=True)
        for file in folder.iterdir():
            trial, _, epoch = file.stem.partition("-")
            if file.suffix[1:] in self._sizes and trial.isdigit() and epoch.isdigit():
                self._sizes[file.suffix[1:]][int(trial), int(epoch)] = file.stat().st_size
            elif file.name.startswith("."):  # a draft that a killed driver left
                file.unlink()
        for each in study.trials:
            if each.saved and (each.number, each.saved) not in self._sizes["state"]:
                study.forget(each.number)
        for number, epoch_saved in list(self._sizes["state"]):
            if number >= len(study.trials) or study.trials[number].saved != epoch_saved:
                self._remove("state", number, epoch_saved)

    def put(self, kind: str, trial: Trial, epoch: int, content: bytes) -> None:
        write_whole(self._file(kind, trial.number, epoch), content)
        self._sizes[kind][trial.number, epoch] = len(content)

    def state(self, trial: Trial) -> bytes | None:
        return self._read("state", trial.number, trial.saved)

    def model(self, trial: Trial) -> bytes | None:
        """Of its best epoch."""
        return self._read("model", trial.number, trial.best_epoch or 0)

    def model_worth(self, trial: Trial) -> float:
        """The loss up to which this trial's next epoch gives a model to keep."""
        rival = trial if self._every_model else self._study.history.leader
        return rival.loss if rival else float("inf")

    def tidy(self, trial: Trial, *epochs: int) -> None:
        """Remove what the record no longer points to, given the epochs at which this trial may have a state."""
        for epoch in epochs:
            if epoch != trial.saved:
                self._remove("state", trial.number, epoch)
        kept = self._study.trials if self._every_model else [self._study.history.leader]
        for key in self._sizes["model"].keys() - {(each.number, each.best_epoch) for each in kept if each}:
            self._remove("model", *key)
        self._evict(self._cap)

    def shrink(self) -> None:
        """At a search's end, keep only the states that a larger budget is most likely to continue."""
        self._evict(max(10**8, 3 * max(self._sizes["state"].values(), default=0)))

    def _evict(self, cap: int) -> None:
        sizes, trials = self._sizes["state"], self._study.trials
        excess = sum(sizes.values()) - cap
        if excess <= 0:
            return
        paused = [key for key in sizes if not trials[key[0]].pending]
        for key in sorted(paused, key=lambda key: (-trials[key[0]].loss, key)):
            excess -= sizes[key]
            self._study.forget(key[0])
            self._remove("state", *key)
            if excess <= 0:
                return

    def _read(self, kind: str, trial: int, epoch: int) -> bytes | None:
        return self._file(kind, trial, epoch).read_bytes() if (trial, epoch) in self._sizes[kind] else None

    def _remove(self, kind: str, trial: int, epoch: int) -> None:
        if self._sizes[kind].pop((trial, epoch), None) is not None:
            self._file(kind, trial, epoch).unlink(missing_ok=True)

    def _file(self, kind: str, trial: int, epoch: int) -> Path:
        return self._folder / f"{trial}-{epoch}.{kind}"
