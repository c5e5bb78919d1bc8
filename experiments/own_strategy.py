"""A strategy of your own: hpsearch run --strategy experiments/own_strategy.py:Climb"""

from hpsearch import Start, Stop, Strategy


class Climb(Strategy):
    """Five random trials, then steps away from the best so far."""

    def propose(self, history, rng):
        space = history.space
        for attempt in range(1000):
            point = rng.random(len(space.free))  # each free parameter, from 0 to 1
            if history.leader and len(history.trials) >= 5 and attempt < 100:
                point = space.encode(history.leader.config) + rng.normal(0, 0.15, len(point))
            config = space.decode(point)
            if not history.tried(config):
                return Start(config)
        return Stop("everything within reach has been tried")
