"""The contract suite, for authors of strategies, samplers and schedulers. It needs pytest."""

import pytest

pytest.register_assert_rewrite("hpsearch.testing.contract")  # so that a failed check shows its values

from hpsearch.testing.contract import StrategyContract  # noqa: E402

__all__ = ["StrategyContract"]
