"""What training says of guardrails that it could not meet, or not surely."""

from collections.abc import Iterator

from journeys.errors import InputError, listed, quoted
from journeys.evaluation.metric_text import bounds_in_words
from journeys.model.trained import Model
from journeys.pipeline.experience import Observed


def refuse_unmeasured(observed: Observed) -> None:
    config, metrics = observed.config, observed.logged.metrics
    for name, position in zip(config.guardrails, config.guarded_metrics, strict=True):
        if not metrics[:, position].any():
            raise InputError(
                f"guardrails.{name}: the metric is 0 in all of {observed.raw.source}, so nothing "
                f"shows what changes it. Check `data.metrics.{name}`, or remove the guardrail."
            )


def refuse_impossible(model: Model) -> None:
    for problem in _impossible(model):
        raise InputError(f"{problem} Loosen the bound, or add an action that does better.")


def guard_notes(model: Model) -> Iterator[str]:
    yield from _impossible(model)
    if (guard := model.guard) and guard.unsure and not guard.impossible:
        yield (
            f"No policy was found that keeps the guardrail on {listed(guard.unsure)} with a safe "
            "margin, so the model comes about as close as it can and may miss it. Give more "
            "customers, or a looser bound."
        )


def _impossible(model: Model) -> Iterator[str]:
    guardrails = model.config.guardrails
    for name, ratio in (model.guard.impossible if model.guard else {}).items():
        others = " together with the other guardrails" * (len(guardrails) > 1)
        yield (
            f"guardrails.{name}: no policy was found that keeps {quoted(name)} to "
            f"{bounds_in_words(guardrails[name].model_dump())}{others}. The nearest gets about "
            f"{ratio:z.2f} times."
        )
