"""Regret and speed of the Python bandits beside Vowpal Wabbit and MABWiser, in simulated worlds."""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
import vowpalwabbit
from intervals import with_margin
from mabwiser.mab import MAB, LearningPolicy
from threadpoolctl import threadpool_limits

from journeys import Bandit, ContextualBandit
from journeys.maths.exploration import draw
from journeys.model.ranker.logistic import sigmoid

DECISIONS, ROUND = 10_000, 50  # outcomes arrive after each round
FEATURES = list("uvwxy")


def steady(rng, spells=1):
    """Eight actions with click rates from 2% to 14%."""
    return np.repeat(rng.uniform(0.02, 0.14, (spells, 8)), DECISIONS // spells, 0), None


def drifting(rng):
    """The same, with all rates drawn anew three times."""
    return steady(rng, spells=4)


def contextual(rng):
    """Four actions, whose log-odds are linear in five features: no learner here assumes that."""
    x = rng.normal(size=(DECISIONS, len(FEATURES)))
    slopes = rng.normal(0, 0.25, (len(FEATURES), 4)) + rng.normal(0, 0.25, (len(FEATURES), 1))
    return sigmoid(rng.normal(-2.3, 0.3, 4) + x @ slopes), x


class Ours:
    def __init__(self, arms, sample, seed, **settings):
        names = [str(arm) for arm in range(arms)]
        if sample is None:
            self.bandit = Bandit(names, seed, **settings)
        else:
            sample = pd.DataFrame(sample, columns=FEATURES)
            self.bandit = ContextualBandit(names, sample, FEATURES, seed=seed, **settings)

    def choose(self, x):
        self.pulls = self.bandit.choose_many(
            ROUND if x is None else pd.DataFrame(x, None, FEATURES)
        )
        return self.pulls.action.astype(int)

    def learn(self, x, arm, reward):
        self.bandit.update(self.pulls.action if x is None else self.pulls, reward)


class Wabbit:
    """With no features it is asked once a round, as its chances are the same for everyone."""

    def __init__(self, arms, sample, seed, options):
        self.by_action = [f"|a a{arm}" for arm in range(arms)] if "adf" in options else None
        kind = "-q sa" if self.by_action else f"--cb_explore {arms}"
        self.vw = vowpalwabbit.Workspace(f"{kind} {options} --random_seed {seed} --quiet")
        self.rng = np.random.default_rng(seed)

    def example(self, line, arm=None, label=""):
        if not self.by_action:
            return f"{arm + 1}:{label} {line}" if label else line
        lines = [
            f"0:{label} {each}" if at == arm else each for at, each in enumerate(self.by_action)
        ]
        return [f"shared {line}", *lines]

    def choose(self, x):
        rows = [[]] if x is None else x.tolist()
        self.lines = [
            "|s "
            + " ".join(f"{name}:{value:.3f}" for name, value in zip(FEATURES, row, strict=False))
            for row in rows
        ] * (ROUND // len(rows))
        chances = [self.vw.predict(self.example(line)) for line in self.lines[: len(rows)]]
        self.chances = np.array(chances * (ROUND // len(rows)))
        return draw(self.chances, self.rng)

    def learn(self, x, arm, reward):
        chances = self.chances[range(ROUND), arm].tolist()
        for line, each, paid, chance in zip(self.lines, arm.tolist(), reward, chances, strict=True):
            self.vw.learn(self.example(line, each, f"{-paid}:{chance}"))


class Wiser:
    """It has no forgetting, so for that it is fitted again on a sliding window."""

    def __init__(self, arms, sample, seed, policy, window=0):
        self.mab, self.arms = MAB(list(range(arms)), policy, seed=seed), arms
        self.window, self.past = window // ROUND, []

    def choose(self, x):
        if not self.past:
            return np.arange(ROUND) % self.arms
        return np.array(self.mab.predict(np.zeros((ROUND, 1)) if x is None else x))

    def learn(self, x, arm, reward):
        self.past.append((arm, reward))
        if self.window:
            self.mab.fit(*np.hstack(self.past[-self.window :]))
        else:
            self.mab.partial_fit(arm, reward, x)


def contenders(world):
    policy = LearningPolicy
    ours = {
        "steady": [{}, {"method": "ucb", "bonus": 0.1}],
        "drifting": [{}, {"forgetting": 0.999}, {"forgetting": 1}],
        "contextual": [{}, {"model": "trees"}],
    }
    plain = [policy.ThompsonSampling(), policy.EpsilonGreedy(0.05)]
    plain += [policy.UCB1(alpha) for alpha in (0.05, 0.1, 0.2)]
    plain += [policy.Softmax(tau) for tau in (0.01, 0.02)]
    linear = [policy.LinUCB(alpha) for alpha in (0.1, 0.25, 0.5, 1.0)]
    linear += [policy.LinTS(alpha) for alpha in (0.1, 0.25)] + [policy.LinGreedy(0.05)]
    wiser = {
        "steady": [(each, 0) for each in plain],
        "drifting": [(each, window) for each in plain for window in (1_000, 2_000)],
        "contextual": [(each, 0) for each in linear],
    }
    square = "--cb_explore_adf --squarecb --gamma_scale"
    optimist = "--cb_explore_adf --regcbopt --mellowness 0.001 -l 0.1"
    optimist += " --cb_min_cost -1 --cb_max_cost 0"
    wabbit = {  # the best of 8 to 14 settings for each world, on other seeds
        "steady": ["--bag 3 -l 0.01", optimist, f"{square} 100"],
        "drifting": ["--epsilon 0.1 --power_t 0 -l 0.001", "--epsilon 0.2 -l 0.02", f"{square} 10"],
        "contextual": ["--epsilon 0.1 -l 0.02", optimist, f"{square} 10 -l 0.05"],
    }
    for each in ours[world]:
        yield "journeys", str(each or "defaults"), partial(Ours, **each)
    for each in wabbit[world]:
        yield "Vowpal Wabbit", each, partial(Wabbit, options=each)
    for each, window in wiser[world]:
        label = f"{each}" + f", last {window}" * bool(window)
        yield "MABWiser", label, partial(Wiser, policy=each, window=window)


def play(world, make, seed):
    """The expected clicks lost to the best action, and the CPU seconds to choose and to learn."""
    rng = np.random.default_rng([seed, 1])
    (rates, x), luck = world(rng), rng.random(DECISIONS)
    player = make(rates.shape[1], None if x is None else x[:200], seed)
    regret, started = 0.0, time.process_time()
    for rows in np.arange(DECISIONS).reshape(-1, ROUND):
        seen = None if x is None else x[rows]
        arm = player.choose(seen)
        player.learn(seen, arm, 1 * (luck[rows] < rates[rows, arm]))
        regret += (rates[rows].max(1) - rates[rows, arm]).sum()
    return regret, time.process_time() - started


def main():
    worlds = {world.__name__: world for world in (steady, drifting, contextual)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--worlds", nargs="*", choices=worlds, default=list(worlds))
    parser.add_argument("--only", default="", help="the rivals whose settings have this text")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for world in map(worlds.get, options.worlds):
        ours = None
        for library, label, make in contenders(world.__name__):
            if ours is not None and options.only not in label:
                continue
            regret, seconds = np.array([play(world, make, seed) for seed in seeds]).T
            ours = regret if ours is None else ours
            print(
                f"{world.__name__} | {library} | {label} | regret {with_margin(regret)} | above "
                f"ours {with_margin(regret - ours)} | {DECISIONS / seconds.mean():,.0f} a second",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
