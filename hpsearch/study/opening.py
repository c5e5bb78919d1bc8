"""Opens a study's folder for writing: as a new study, or to go on with the one that it holds."""

import itertools
import platform
from contextlib import closing
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from hpsearch.errors import InputError
from hpsearch.space.values import dumps
from hpsearch.study.lifecycle import SEARCHING_AGAIN, Phase
from hpsearch.study.lock import claim
from hpsearch.study.objective_specs import AskTellSpec, FromFile
from hpsearch.study.record import Record, for_transfer
from hpsearch.study.settings import RunOptions, Settings, abridged_list
from hpsearch.study.store import FILE, Store

_LIBRARIES = ("hpsearch", "numpy", "scipy", "ray", "tensorflow", "keras", "optuna", "scikit-optimize")


def new_folder() -> Path:
    """Under studies/, named by the time."""
    stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
    for number in itertools.count(1):
        folder = Path("studies", stamp if number == 1 else f"{stamp}-{number}")
        try:
            folder.mkdir(parents=True)
            break
        except OSError as error:
            if not folder.exists():
                raise InputError(f"cannot write a study to {folder}: {error.strerror}") from None
    return folder


def open_store(settings: Settings, folder: Path | None, earlier: Record | None, harmless_edit: bool = False) -> Store:
    """A new store, or the folder's own if these settings continue it."""
    facts: dict[str, Any] = {"created": _now(), "phase": Phase.SEARCHING}
    if earlier:
        _check_comparable(settings, earlier)
        facts["earlier"] = for_transfer(earlier)
    if folder is None:
        return Store.create(None, settings.model_dump(), facts, None)
    lock = claim(folder)
    try:
        if not (folder / FILE).exists():
            return Store.create(folder, settings.model_dump(), facts | {"versions": _versions()}, lock)
        # Read whole before any write, so that a damaged study is left as it is.
        with closing(Store.read(folder)) as reader:
            stored = Record(reader, folder)
        if starts_over := _starts_over(stored, settings):
            changed = SEARCHING_AGAIN | {"outcome": None} | ({"earlier": facts["earlier"]} if earlier else {})
        else:
            changed = _facts_for_going_on(stored, settings, harmless_edit)
        settings = _with_stored_objective(settings, stored.settings)
        store = Store.write(folder, lock)
        if starts_over and stored.history.leader:  # the broken trials' curves may show what went wrong
            store.copy_to(folder / "earlier" / datetime.now().strftime("%Y%m%d-%H%M%S-%f"))
        with store.transaction():
            if starts_over:
                store.remove_trials()
            if dumps(settings.model_dump()) != dumps(stored.settings.model_dump()):
                store.add_settings(settings.model_dump())
            for name, value in changed.items():
                store.set_fact(name, value)
        return store
    except BaseException:
        lock.close()
        raise


def _starts_over(stored: Record, settings: Settings) -> bool:
    """Whether to drop the stored trials: none has a sound result, and the settings or the code have changed since."""
    old = stored.settings
    # Under ask and tell, that holds only before the first result, which lets a misspelt metric be corrected.
    nothing_to_lose = (
        not stored.history.spent if isinstance(settings.objective, AskTellSpec) else stored.history.fruitless
    )
    return nothing_to_lose and bool(stored.trials if settings.change_from(old) else settings.edits_from(old))


def _facts_for_going_on(stored: Record, settings: Settings, harmless_edit: bool) -> dict[str, Any]:
    """The facts that change. Raises if new trials would not compare with the stored ones."""
    old, facts = stored.settings, dict[str, Any]()
    if change := settings.change_from(old):
        raise InputError(f"this study cannot go on, since {change}; start a new one")
    if edits := settings.edits_from(old):
        if not harmless_edit:
            raise InputError(
                f"this study cannot go on, since its code changed: {abridged_list(edits)}. Start a new one or, if the "
                "edit changes no score, say so with --harmless-edit (in Python, harmless_edit=True)"
            )
        facts["edits"] = [*stored.edits, {"changed": edits, "after_trials": len(stored.trials), "when": _now()}]
    return facts | (SEARCHING_AGAIN if (settings.budget, settings.time) != (old.budget, old.time) else {})


def _with_stored_objective(settings: Settings, old: Settings) -> Settings:
    """Keeps the stored objective and run options where the caller names none that could replace them.

    Otherwise, opening a study of `hpsearch run` from Python would leave `hpsearch resume` nothing to run.
    """
    new = settings.objective
    keep = isinstance(new, AskTellSpec) or (isinstance(old.objective, FromFile) and not isinstance(new, FromFile))
    kept = {name: getattr(old, name) for name in ("objective", *RunOptions.model_fields)} if keep else {}
    return settings.updated(**kept, code=settings.code or old.code)


def _now() -> str:
    return datetime.now().astimezone().isoformat()


def _check_comparable(settings: Settings, earlier: Record) -> None:
    old = earlier.settings
    if old.goal != settings.goal:
        raise InputError(f"cannot learn from {earlier.path or 'that study'}: its goal was to {old.goal}")
    if not set(old.parameters) & set(settings.parameters):
        raise InputError(f"cannot learn from {earlier.path or 'that study'}: it shares no parameter with this one")


def _versions() -> dict[str, str]:
    installed = {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
    return {"python": platform.python_version()} | installed
