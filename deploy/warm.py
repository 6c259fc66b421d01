"""Fills numba's compile cache for every strategy."""

from nextclick import EngineSettings
from nextclick.engine.strategies import STRATEGIES
from nextclick.hosts.warm_up import warm_up

warm_up(EngineSettings(), *STRATEGIES)
