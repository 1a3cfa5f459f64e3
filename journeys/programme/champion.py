"""Which model serves next, and which share of the customers it has earned."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from journeys.decisions.encoder import LazyInputs
from journeys.evaluation import policies
from journeys.evaluation.fallbacks import with_fallbacks
from journeys.evaluation.held_out import HeldOut
from journeys.evaluation.metric_lifts import broken, with_metrics, with_prices
from journeys.evaluation.policies import TargetPolicy
from journeys.evaluation.sample import Sample
from journeys.evaluation.valuation import value_policies
from journeys.evaluation.verdict import Verdict, compare
from journeys.evaluation.verdict_text import as_record
from journeys.maths.intervals import Interval, Z
from journeys.model.folder import Model, RunnerUp
from journeys.programme.fits import LedgerFits, usual_rates_of

_LEAST_SHARE = 0.05  # of customers: a model that has earned fewer serves none
_FURTHEST = 500  # decisions that the comparison looks ahead
_RECENT = 0.25  # the weight of the oldest decisions that it heeds
# In standard errors: what is presumed for a challenger, before held-out customers have their say.
_OVER_ANOTHER_KIND, _OVER_ITS_FORERUNNER = 1.0, 2.0
_TABLE, _BEFORE, _ALONE = "the table", "the model as it was", "the model from the ledger alone"


class NextChampion(NamedTuple):
    model: Model
    learned: np.ndarray | None  # the rows that it learned from; None if it is the model as it was
    why: str
    verdict: Verdict | None = None  # of the challenger against its strongest rival


class _Rival(NamedTuple):
    name: str
    model: Model
    head_start: float  # the challenger's
    has_standing: bool = False  # it stays where nothing can be judged


def next_champion(champion: Model, fits: LedgerFits) -> NextChampion:
    """`champion` has the ledger's catalogue of actions."""
    if not fits.is_contest:
        if champion.prior or champion.network or not champion.from_ledger:
            return NextChampion(champion, None, _BEFORE)
        model = fits.table if fits.is_deep else fits.learner
        return NextChampion(model, fits.learned, f"the {model.learner}")
    decisions, challenger = fits.decisions, fits.challenger
    judged = ~fits.learned & (decisions.weight >= _RECENT * decisions.weight.max())
    sample = Sample.of(decisions.take(judged), challenger.config, challenger.encoder)
    return _Contest(champion, fits, sample.take(sample.paths.step < 2 * sample.sight)).outcome()


def earned_share(lift: Interval, head_start: float) -> float:
    """The probability that the challenger is the better one, rounded to 0 or 1 near those."""
    error = (lift.high - lift.low) / (2 * Z)
    lead = (lift.low + lift.high) / 2 / error if error else np.sign(lift.estimate) * 10
    share = NormalDist().cdf(lead + head_start)
    return share if _LEAST_SHARE <= share <= 1 - _LEAST_SHARE else float(round(share))


@dataclass(frozen=True)
class _Contest:
    champion: Model
    fits: LedgerFits
    sample: Sample  # of customers that no model has learned from

    def outcome(self) -> NextChampion:
        challenger, rivals = self.fits.challenger, list(self._rivals())
        kind = "the DQN" if self.fits.is_deep else f"the {challenger.config.learner}"
        ours = policies.of_model(challenger.estimator, self.sample, f"{kind} as just trained")
        theirs = [self._policy(each) for each in rivals]
        verdicts = self._verdicts(ours, theirs, self._priced(self.sample))
        shares = list(map(_share, verdicts, rivals))
        if challenger.guard:  # one that surely breaks a guardrail is no rival
            shares = [1.0 if self._breaks(p) else s for p, s in zip(theirs, shares, strict=True)]
        strongest = int(np.argmin(shares))
        rival, share, verdict = rivals[strongest], shares[strongest], verdicts[strongest]
        if challenger.guard:
            [verdict] = self._verdicts(ours, [theirs[strongest]], self.sample)
        verdict = with_prices(self._measured(verdict, ours, theirs[strongest]), challenger.guard)
        share = 0.0 if broken(verdict.guardrails) else share

        name = f"{kind}, {'retrained' if self._has_forerunner else 'which passed the gate'}"
        if share >= 0.5:
            calibration = HeldOut(challenger, [], self.sample).calibration()
            model = replace(challenger, verdict=as_record(verdict), calibration=calibration)
            other, other_name, lots = rival.model, rival.name, (share, 1.0)
        else:
            model, other, other_name, lots = rival.model, challenger, ours.name, (0.0, share)
            name = rival.name
        if 0 < share < 1:
            model = replace(model, runner_up=RunnerUp(other, *lots))
            name += f"; and {other_name} for {lots[1] - lots[0]:.0%} of customers"
        is_new = share >= 0.5 or rival.name != _BEFORE
        return NextChampion(model, self.fits.learned if is_new else None, name, verdict)

    @property
    def _has_forerunner(self) -> bool:
        """Whether the challenger knows all that the champion does, and is of its kind."""
        champion, challenger = self.champion, self.fits.challenger
        is_alike = champion.learner == challenger.learner
        return is_alike and (champion.from_ledger or challenger.prior is not None)

    def _rivals(self) -> Iterator[_Rival]:
        """In the order in which they win a tie."""
        champion, fits = self.champion, self.fits
        if champion.network or champion.prior or not champion.from_ledger:
            head_start = _OVER_ITS_FORERUNNER if self._has_forerunner else 0.0
            yield _Rival(_BEFORE, champion, head_start, has_standing=True)
        if prior := fits.challenger.prior:
            alone = replace(fits.learner, prior=prior._replace(weights=None))
            yield _Rival(_ALONE, alone, _OVER_ITS_FORERUNNER)
        elif fits.is_deep:
            head_start = _OVER_ITS_FORERUNNER if champion.network else _OVER_ANOTHER_KIND
            yield _Rival(_TABLE, fits.table, head_start)

    def _policy(self, rival: _Rival) -> TargetPolicy:
        model, sample = rival.model, self.sample
        values = model.encoder.read(self.fits.ledger_log.raw)[sample.decisions.source_row]
        estimates = sample.estimates_at(model.estimator, LazyInputs(model.encoder, values))
        return policies.by_estimates(estimates, sample, rival.name)

    def _verdicts(
        self, ours: TargetPolicy, theirs: list[TargetPolicy], sample: Sample
    ) -> list[Verdict]:
        """Over a young ledger's few decisions a short-sighted model always wins, so it looks on."""
        far, guide = sample, self.fits.challenger.estimator
        if sample.paths.followed.any() and sample.horizon < sample.sight:
            far = replace(sample, look_ahead=min(2 * sample.sight, _FURTHEST))
        own, *others = value_policies([ours, *theirs], far, guide)
        found = [compare(own, each, far) for each in others]
        return [
            each if each.lift else with_fallbacks(each, ours, policy, sample, guide)
            for each, policy in zip(found, theirs, strict=True)
        ]

    def _priced(self, sample: Sample) -> Sample:
        """Otherwise a rival would win by whatever it took from a guarded metric."""
        if not (guard := self.fits.challenger.guard):
            return sample
        prices = [guard.prices.get(name, 0) for name in sample.config.data.metrics]
        reward = sample.decisions.reward - sample.decisions.metrics @ prices
        return replace(sample, decisions=replace(sample.decisions, reward=reward))

    def _measured(self, verdict: Verdict, ours: TargetPolicy, theirs: TargetPolicy) -> Verdict:
        guide, rates = self.fits.challenger.estimator, usual_rates_of(self.champion)
        return with_metrics(verdict, ours, theirs, self.sample, guide, rates)

    def _breaks(self, policy: TargetPolicy) -> bool:
        log = policies.the_logs(self.sample)
        own, logs = value_policies([policy, log], self.sample, self.fits.challenger.estimator)
        return bool(broken(self._measured(compare(own, logs, self.sample), policy, log).guardrails))


def _share(verdict: Verdict, rival: _Rival) -> float:
    """By the lift or, where that is withheld, by changing one decision."""
    if one := verdict.one_decision:
        return earned_share(Interval(one["estimate"], one["low"], one["high"]), rival.head_start)
    if verdict.lift:
        return earned_share(verdict.lift, rival.head_start)
    return 0.0 if rival.has_standing else earned_share(Interval(0, 0, 0), rival.head_start)
