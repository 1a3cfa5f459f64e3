"""What a report says in sentences, for a reader who is no analyst."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from journeys.config import DAY, Config, microseconds
from journeys.errors import over
from journeys.evaluation.budget_curve import Curve
from journeys.evaluation.metric_lifts import broken
from journeys.evaluation.verdict import SIMULATED, Verdict
from journeys.evaluation.verdict_text import WHY_WITHHELD
from journeys.maths.intervals import Interval
from journeys.reporting.conditions import label_of, plain_name
from journeys.reporting.figures import figure, percent, rounded, time_span

TODAY = "today's marketing"
CROWD = 10_000  # customers or decisions, for a total


class Tile(NamedTuple):
    value: str
    title: str
    detail: str


def span(config: Config, horizon: int) -> str:
    """What an amount is for."""
    return "a decision" if horizon == 1 else f"a customer over {_length(config, horizon)}"


def for_crowd(config: Config, horizon: int) -> str:
    whom = "decisions" if horizon == 1 else f"customers over {_length(config, horizon)}"
    return f"for every {CROWD:,} {whom}"


def _length(config: Config, decisions: int) -> str:
    if config.data.schedule and (every := config.data.schedule.every):
        return time_span(decisions * microseconds(every) / DAY)
    return f"{decisions} decisions"


def rival(config: Config, verdict: Verdict) -> str:
    """The policy that the model is set against."""
    singles = {f"always {name!r}": name for name in config.actions}
    if not (action := singles.get(verdict.against.name)):
        return verdict.against.name
    label = f"always “{label_of(config, action)}”"
    return label + " (doing nothing)" * (action == config.default_action)


def headline(verdict: Verdict) -> str:
    if not verdict.lift:
        return "This log cannot say what the model is worth."
    if not verdict.randomised:
        return f"This log cannot prove that the model beats {TODAY}."
    if verdict.verdict == "better" and broken(verdict.guardrails):
        return f"The model earns more than {TODAY}, but breaks a guardrail."
    return {
        "better": f"The model earns more than {TODAY}.",
        "worse": f"The model earns less than {TODAY}.",
    }.get(verdict.verdict, f"It is too early to tell whether the model beats {TODAY}.")


def tiles(config: Config, verdict: Verdict) -> Iterator[Tile]:
    if not (lift := verdict.lift):
        return

    def tile(title: str, times: float = 1, unit: str = "") -> Tile:
        """Where the sign is open, the range leads, since a lone figure would be quoted."""
        estimate, ends = rounded(lift, times=times)
        estimate, ends = estimate + unit, ends.replace(" to", f"{unit} to") + unit
        if verdict.verdict == "inconclusive":
            return Tile(ends, title, f"best guess {estimate}")
        return Tile(estimate, title, f"likely {ends}")

    added = "added profit" if verdict.randomised else "apparent gain"
    yield tile(f"{added} {span(config, verdict.horizon)}")
    # A share of a profit that is near zero would be any size.
    if (today := verdict.against.value or 0) > lift.high - lift.low:
        yield tile(f"on today's {figure(today)}", 100 / today, "%")
    if verdict.verdict != "inconclusive":
        yield tile(
            f"for every {CROWD:,} {'customers' if verdict.horizon > 1 else 'decisions'}", CROWD
        )


def advice(config: Config, verdicts: Sequence[Verdict]) -> Iterator[str]:
    """What to do. The first verdict is against the log's policy."""
    verdict = verdicts[0]
    if names := broken(verdict.guardrails):
        metrics = " and ".join(map(plain_name, names))
        yield f"Do not roll it out: it would take {metrics} past the limit that was set."
    elif verdict.verdict == "better":
        yield "Roll it out, and hold a small random group back to confirm the gain."
    elif verdict.verdict == "worse":
        yield f"Keep {TODAY}."
    elif verdict.withheld == "copy":
        yield "Judge it again, on later decisions or other customers."
    else:
        yield "Try it in a live pilot, with customers split at random."
        if pilot := verdict.pilot:
            yield (
                f"About {figure(pilot['for_5_percent'])} customers in each group would show a gain "
                "of 5% of today's profit."
            )
    simple = [each for each in verdicts if each.lift and each.against.name.startswith("always ")]
    if simple and verdict.randomised and verdict.verdict == "better":
        nearest = min(simple, key=lambda each: each.lift or ())
        estimate, ends = rounded(nearest.lift or Interval(0, 0, 0))
        plan = f"the best plan that treats everyone alike, {rival(config, nearest)}"
        yield {
            "better": f"It also beats {plan}, by {estimate} ({ends}).",
            "worse": f"But it does worse than {plan}: {estimate} ({ends}).",
        }.get(nearest.verdict, f"It is not shown to beat {plan}: its lead is {estimate} ({ends}).")


def about_budget(curve: Curve) -> Iterator[str]:
    use, today = "spends" if curve.of == "spend" else "sends", curve.logged_budget
    if not (top := curve.points[-1].budget):
        return
    yield (
        f"With no limit the model {use} about {figure(CROWD * top.estimate)}, where {TODAY} {use} "
        f"{figure(CROWD * today)}."
    )
    known = ((each.budget, each.lift) for each in curve.points[1:] if each.budget and each.lift)
    near = 1.1 * today
    if top.estimate > near and (within := [each for each in known if each[0].estimate <= near]):
        (budget, lift), adds = within[-1], "adds" if curve.randomised else "seems to add"
        estimate, ends = rounded(lift, times=CROWD)
        yield f"Held to about {figure(CROWD * budget.estimate)}, it {adds} {estimate} ({ends})."


def unknowns(config: Config, verdict: Verdict) -> Iterator[str]:
    """What the verdict leaves open."""
    if verdict.headline == SIMULATED:
        yield "How real customers would respond. These ones are simulated."
    if verdict.withheld:
        yield "What the model is worth over a whole journey."
    if not verdict.randomised:
        yield (
            "Whether the actions caused any of this. They are not known to have been given out at "
            "random, so those who got them may have bought more anyway."
        )
    elif verdict.verdict == "inconclusive":
        yield "Whether the model gains or loses. The log is too small or noisy to rule either out."
    for name, guardrail in verdict.guardrails.items():
        if guardrail["verdict"] == "inconclusive":
            yield f"Whether {plain_name(name)} would stay within the limit."
    if verdict.horizon > 1:
        yield f"What happens after a customer's first {_length(config, verdict.horizon)}."
    else:
        yield "What an action does to later decisions. Each is judged by its own result alone."
    policy = config.policy
    if policy.caps or policy.cooldowns or policy.budgets:
        yield (
            "What the contact caps and budgets will cost. These figures are without them; the "
            "analyst can apply them with “journeys evaluate --rules”."
        )


def without_lift(verdict: Verdict) -> Iterator[str]:
    """Why it is withheld; and what is known, where the whole journey's lift is not."""
    if verdict.withheld:
        yield f"No figure is given, since {WHY_WITHHELD[verdict.withheld]}."
    if one := verdict.one_decision:
        estimate, ends = rounded(Interval(one["estimate"], one["low"], one["high"]))
        where = f", in the {percent(one['share'])} of decisions that the log can tell about"
        yield (
            f"Leaving just one decision to the model adds {estimate} ({ends}) in profit "
            f"{over(int(one['horizon']))}{where * (one['share'] < 0.995)}."
        )


def about_guardrails(config: Config, verdict: Verdict) -> Iterator[str]:
    standings = {"kept": "is kept", "broken": "is broken", "inconclusive": "may or may not be kept"}
    for name, each in verdict.guardrails.items():
        ends = {"at least": each["min_ratio"], "at most": each["max_ratio"]}
        bound = " and ".join(f"{end} {100 * at:g}%" for end, at in ends.items() if at is not None)
        standing = standings[each["verdict"]]
        words = f"The guardrail on {plain_name(name)}, {bound} of today's, {standing}."
        if price := each.get("price_per_unit"):
            aim = "avoid" if price > 0 else "gain"
            words += f" To {aim} one, the model gives up at most {figure(abs(price))} of profit."
        yield words
    if (cost := verdict.price) and any(cost.values()):
        estimate, likely = rounded(Interval(**cost), sign="")
        which = "the guardrails" if len(verdict.guardrails) > 1 else "it"
        yield f"Keeping {which} costs about {estimate} {span(config, verdict.horizon)} ({likely})."
    elif cost and not broken(verdict.guardrails):
        yield "The most profitable policy needed no change for that."
