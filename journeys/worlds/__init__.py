"""Simulated customers, as Gymnasium environments."""

from journeys.config import Action, Range
from journeys.worlds.catalogue import BUILT_IN
from journeys.worlds.world import Customers, Response, World

__all__ = ["BUILT_IN", "Action", "Customers", "Range", "Response", "World"]
