"""A ranker's report: what it believes of the items, and how that grew."""

from journeys.errors import counted
from journeys.pipeline.ranker.click_model import FittedRanker
from journeys.reporting.charts import chart
from journeys.reporting.page import environment

_LISTED_ITEMS = 30
_FEW_CLICKS = 200


def findings(fitted: FittedRanker) -> list[str]:
    items, gains = fitted.ranker.items(), fitted.gains
    clicks = int(items.clicks.sum())
    found = [
        f"It learned from {counted(int(items.shows.sum()), 'impression')} of "
        f"{counted(len(items), 'item')}, with {counted(clicks, 'click')}.",
        f"A new item's own appeal is taken to be within ±{2 * fitted.item_spread:.2g} in log-odds.",
    ]
    if gains:
        found.append(
            "In the later half of the log, predicting clicks that they had not learned from, the "
            f"trees cut the log loss of one overall rate by {gains['trees']:z.1%}, and the whole "
            f"ranker by {gains['ranker']:z.1%}."
        )
    if clicks < _FEW_CLICKS:
        found.append("So few clicks tell little apart, and its rankings will mostly explore.")
    found.append("No lift is claimed: a log of impressions does not say what else was on offer.")
    return found


def render_catalogue(fitted: FittedRanker, name: str) -> str:
    items = fitted.ranker.items()
    template = environment().get_template("catalogue.html")
    return template.render(
        name=name,
        findings=findings(fitted),
        charts=[chart(each.title, each.labels, each.series) for each in fitted.all_series],
        items=items.nlargest(_LISTED_ITEMS, "mean").itertuples(),
    )
