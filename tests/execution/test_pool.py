"""The pool's rules for its workers, with the reports written by hand."""

import time

import pytest

from hpsearch import SearchError, Study
from hpsearch.execution import pool as pooling
from hpsearch.execution.messages import Report, Train
from hpsearch.execution.pipeline import pipeline
from hpsearch.objectives.function import FunctionObjective
from hpsearch.study.settings import RunOptions


def pool_of(workers, budget, folder):
    study = Study({"x": {"min": 0.0, "max": 1.0}}, "random", budget, goal="minimize")
    stages = pipeline(study, FunctionObjective(lambda config: 0, False), RunOptions(), folder, None)
    pool = pooling.Pool((pooling.Assignment(stage, study, folder) for stage in stages), None, None)
    for worker in range(workers):
        pool.join(worker, "host")
    return pool


def test_one_node_that_cannot_start_does_not_end_the_search_but_all_do(tmp_path):
    pool = pool_of(2, 5, tmp_path)
    assert pool.exchange(0, Report(error="no room"), 0) is None
    assert isinstance(pool.exchange(1, Report(), 0), Train)
    assert pool.exchange(0, Report(), 0) is None
    with pytest.raises(SearchError, match="workers cannot start: no room"):
        pool_of(1, 5, tmp_path).exchange(0, Report(error="no room"), 0)


def test_workers_that_are_preempted_as_they_start_do_not_end_the_search_but_crashes_do(tmp_path):
    pool = pool_of(8, 5, tmp_path)
    for worker in range(4):
        pool.lose(worker, "drained", preempted=True)
    assert pool.wanted == 5
    with pytest.raises(SearchError, match="workers die as they start"):
        for worker in range(4, 8):
            pool.lose(worker, "crashed")


def test_a_trial_is_not_blamed_for_preempted_nodes(tmp_path):
    pool = pool_of(5, 1, tmp_path)
    for worker in range(5):
        assert isinstance(pool.exchange(worker, Report(), 0), Train)
        pool.lose(worker, "drained", preempted=True)
    assert [trial.cause for trial in pool.current.study.trials] == [None]


def test_idle_workers_are_ended_and_not_replaced(tmp_path, monkeypatch):
    pool = pool_of(4, 1, tmp_path)
    assert [bool(pool.exchange(worker, Report(), 0)) for worker in range(4)] == [True, False, False, False]
    assert pool.tick() == []
    later = time.monotonic() + pooling.IDLE_SECONDS + 1
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert (pool.tick(), pool.wanted) == ([2, 3], 0)


def test_a_long_run_of_failures_stops_a_search_that_had_worked(tmp_path):
    pool = pool_of(40, 100, tmp_path)
    pool.exchange(0, Report(), 0)
    pool.exchange(0, Report(result=1.0), 0)
    with pytest.raises(SearchError, match="30 trials in a row failed"):
        for worker in range(40):
            order = worker == 0 or pool.exchange(worker, Report(), 0)
            while order:
                order = pool.exchange(worker, Report(error="the database is down"), 0)
