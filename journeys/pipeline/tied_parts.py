"""Finds the parts whose effects a log cannot tell apart, since their values go together."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from journeys.decisions.logged_parts import LoggedParts

_TIED = 0.95  # of a contrast's variance; its estimate is then twenty times as noisy, or more
_LEAST_ROWS = 30  # rarer values go together by chance


def tied_parts(logged: LoggedParts) -> Iterator[tuple[int, list[str]]]:
    """Each action that has any, with their names.

    A part is tied if the others, taken together, foretell some contrast between its values: that
    is, by its largest squared canonical correlation with them.
    """
    catalogue = logged.catalogue
    for action in np.unique(catalogue.part_owner).tolist():
        own = np.flatnonzero(catalogue.part_owner == action)
        options = logged.options[logged.options[:, own[0]] >= 0][:, own]
        starts = np.arange(len(options) + 1) * len(own)
        taken = sparse.csr_array(
            (np.ones(options.size), options.ravel(), starts), (len(options), catalogue.width)
        )
        counts, names = taken.sum(0), []
        common = np.flatnonzero(counts >= _LEAST_ROWS)
        covariance = (taken.T @ taken).toarray() - np.outer(counts, counts) / max(len(options), 1)
        for part in (catalogue.parts[number] for number in own):
            is_its = (common >= part.columns.start) & (common < part.columns.stop)
            ours, theirs = (_whitened(covariance, common[each]) for each in (is_its, ~is_its))
            between = ours.T @ covariance[np.ix_(common[is_its], common[~is_its])] @ theirs
            if between.size and np.linalg.norm(between, 2) ** 2 > _TIED:
                names.append(part.name)
        if names:
            yield action, names


def _whitened(covariance: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Uncorrelated contrasts of these columns, each of variance 1."""
    variances, contrasts = np.linalg.eigh(covariance[np.ix_(columns, columns)])
    varies = variances > 0.1  # less than one row's worth is rounding
    return np.asarray(contrasts[:, varies] / np.sqrt(variances[varies]))
