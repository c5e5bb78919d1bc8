"""A sampler and a scheduler of your own. Each works alone, with a built-in partner, or with the other:

hpsearch run --strategy experiments/own_strategy.py:Climb
hpsearch run --strategy experiments/own_strategy.py:Climb+asha
hpsearch run --strategy "{sampler: tpe, scheduler: {name: experiments/own_strategy.py:Median, after: 3}}"
"""

from hpsearch import Continue, New, Sampler, Scheduler, State, Stop


class Climb(Sampler):
    """Five random trials, then steps away from the best so far."""

    def __init__(self, step=0.15):
        self.step = step

    def sample(self, history, rng):
        space = history.space
        for attempt in range(1000):
            point = rng.random(len(space.free))  # each free parameter, from 0 to 1
            if history.leader and len(history.trials) >= 5 and attempt < 100:
                point = space.encode(history.leader.config) + rng.normal(0, self.step, len(point))
            config = space.decode(point)
            if not history.tried(config):
                return config
        return Stop("everything within reach has been tried")


class Median(Scheduler):
    """Pauses every trial after a few epochs, and trains those in the better half to the end."""

    def __init__(self, after=2):
        self.after = after

    def rungs(self, epochs):
        return [self.after, epochs] if self.after < epochs else [epochs]

    def schedule(self, history, can_start, rng):
        paused = [trial for trial in history.trials if trial.state is State.PAUSED]
        if best := min(paused, key=lambda trial: trial.loss, default=None):
            losses = [trial.losses()[self.after - 1] for trial in history.trials if trial.reached >= self.after]
            if sum(loss < best.loss for loss in losses) < len(losses) / 2 or not can_start:
                return Continue(best.number)
        return New(until=self.after)
