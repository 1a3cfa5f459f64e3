"""A mean over seeds, with its interval."""

from scipy import stats


def with_margin(values, layout=",.1f"):
    """Student's 95%."""
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():{layout}} ± {margin:{layout}}"
