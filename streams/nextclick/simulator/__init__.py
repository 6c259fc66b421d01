"""A seeded simulator of a travel site, for the demo, the tests and a first try."""

from nextclick.simulator.site import START, TravelSite
from nextclick.simulator.visit import SimulatedVisit
from nextclick.simulator.visitors import Visitor

__all__ = ["START", "SimulatedVisit", "TravelSite", "Visitor"]
