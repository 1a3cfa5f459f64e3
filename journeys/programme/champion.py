"""Which model serves next, and which share of the customers it has earned."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from journeys.decisions.encoder import LazyInputs
from journeys.evaluation import policies
from journeys.evaluation.fallbacks import judge, with_fallbacks
from journeys.evaluation.held_out import HeldOut
from journeys.evaluation.metric_lifts import broken, with_metrics, with_prices
from journeys.evaluation.policies import TargetPolicy
from journeys.evaluation.sample import Sample
from journeys.evaluation.valuation import value_policies
from journeys.evaluation.verdict import Verdict, compare
from journeys.evaluation.verdict_text import as_record
from journeys.model.trained import Model, RunnerUp
from journeys.programme.evidence import earned_share, lead_over
from journeys.programme.fits import LedgerFits, usual_rates_of

_FURTHEST = 500  # decisions that the comparison looks ahead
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
        if fits.has_standing:
            return NextChampion(champion, None, _BEFORE)
        model = fits.table if fits.is_deep else fits.learner
        return NextChampion(model, fits.learned, f"the {model.learner}")
    challenger = fits.challenger
    sample = Sample.of(fits.decisions.take(fits.judged), challenger.config, challenger.encoder)
    return _Contest(champion, fits, sample.take(sample.paths.step < 2 * sample.sight)).outcome()


@dataclass(frozen=True)
class _Contest:
    champion: Model
    fits: LedgerFits
    sample: Sample  # of decisions that no model has learned from

    def outcome(self) -> NextChampion:
        challenger, rivals = self.fits.challenger, list(self._rivals())
        kind = "the DQN" if self.fits.is_deep else f"the {challenger.config.learner}"
        ours = policies.of_model(challenger.estimator, self.sample, f"{kind} as just trained")
        theirs = [self._policy(each) for each in rivals]
        verdicts = list(self._verdicts(ours, theirs))
        shares = [self._share(ours, *each) for each in zip(theirs, rivals, verdicts, strict=True)]
        strongest = int(np.argmin(shares))
        rival, share, verdict = rivals[strongest], shares[strongest], verdicts[strongest]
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
        has_history = not champion.from_ledger or (champion.is_pooled and challenger.prior)
        return champion.learner == challenger.learner and (challenger.is_pooled or not has_history)

    def _rivals(self) -> Iterator[_Rival]:
        """In the order in which they win a tie."""
        champion, fits = self.champion, self.fits
        if fits.has_standing:
            head_start = _OVER_ITS_FORERUNNER if self._has_forerunner else 0.0
            yield _Rival(_BEFORE, champion, head_start, has_standing=True)
        if (prior := fits.challenger.prior) and prior.weights:
            alone = replace(fits.learner, prior=prior._replace(weights=None))
            yield _Rival(_ALONE, alone, _OVER_ITS_FORERUNNER)
        elif fits.is_deep:
            head_start = _OVER_ITS_FORERUNNER if champion.network else _OVER_ANOTHER_KIND
            yield _Rival(_TABLE, replace(fits.table, prior=prior), head_start)

    def _policy(self, rival: _Rival) -> TargetPolicy:
        model, sample = rival.model, self.sample
        values = model.encoder.read(self.fits.ledger_log.raw)[sample.decisions.source_row]
        estimates = sample.estimates_at(model.estimator, LazyInputs(model.encoder, values))
        return policies.by_estimates(estimates, sample, rival.name)

    def _verdicts(self, ours: TargetPolicy, theirs: list[TargetPolicy]) -> Iterator[Verdict]:
        sample, guide = self.sample, self.fits.challenger.estimator
        own, *others = value_policies([ours, *theirs], sample, guide)
        for policy, other in zip(theirs, others, strict=True):
            verdict = with_fallbacks(compare(own, other, sample), ours, policy, sample, guide)
            if verdict.verdict == "worse" and sample.horizon < sample.sight:
                # Over a few decisions a short-sighted model always wins.
                further = replace(sample, look_ahead=min(2 * sample.sight, _FURTHEST))
                verdict = judge(ours, policy, further, guide)
            yield verdict

    def _share(
        self, ours: TargetPolicy, theirs: TargetPolicy, rival: _Rival, verdict: Verdict
    ) -> float:
        """The lead is the sharper test. The verdict trusts none of the challenger's values."""
        challenger, sample = self.fits.challenger, self.sample
        if sample.config.guardrails and self._breaks(theirs):
            return 1.0
        is_judged = verdict.lift or verdict.one_decision or ours.is_like(theirs)
        is_priced = challenger.guard and any(challenger.guard.prices.values())
        if (verdict.verdict == "worse" and not is_priced) or (rival.has_standing and not is_judged):
            return 0.0
        q = sample.estimates(challenger.estimator)[:].q
        if guard := challenger.guard:  # or a rival would win by what it took from a metric
            prices = [guard.prices.get(name, 0) for name in sample.config.data.metrics]
            reward = sample.decisions.reward - sample.decisions.metrics @ prices
            sample = replace(sample, decisions=replace(sample.decisions, reward=reward))
        return earned_share(lead_over(theirs, ours, q, sample) + rival.head_start)

    def _measured(self, verdict: Verdict, ours: TargetPolicy, theirs: TargetPolicy) -> Verdict:
        guide, rates = self.fits.challenger.estimator, usual_rates_of(self.champion)
        return with_metrics(verdict, ours, theirs, self.sample, guide, rates)

    def _breaks(self, policy: TargetPolicy) -> bool:
        log = policies.the_logs(self.sample)
        own, logs = value_policies([policy, log], self.sample, self.fits.challenger.estimator)
        return bool(broken(self._measured(compare(own, logs, self.sample), policy, log).guardrails))
