"""What one running server's routes share."""

import asyncio
from collections import Counter

from nextclick.api.admission import Admission
from nextclick.api.lists import Lists
from nextclick.api.metrics import HttpMetrics
from nextclick.api.proxies import Proxies
from nextclick.api.pseudonyms import Pseudonyms
from nextclick.api.rates import Rates
from nextclick.events.parse import Parser
from nextclick.hosts.backend import Backend
from nextclick.hosts.keys import KeyRing

_REFUSALS_AN_EVENT = 20  # a refusal that holds popular lists costs little, but not nothing


class Site:
    def __init__(self, backend: Backend, token: str, url: str) -> None:
        self.backend, self.token, self.url = backend, token, url
        self.settings = backend.settings
        self.parser = Parser(self.settings.input)
        self.plain_parser = Parser()  # for fields of our own, which no mapping of the site is about
        self.keys = KeyRing(backend, token)
        self.admission = Admission(backend, Pseudonyms(token))
        self.lists = Lists(backend)
        self.proxies = Proxies(self.settings.serve.trusted_proxies)
        self.rates = Rates(self.settings.serve.events_per_second)
        self.refusal_rates = Rates(self.settings.serve.events_per_second * _REFUSALS_AN_EVENT)
        self.metrics = HttpMetrics(backend.collectors())
        self.streams: Counter[str] = Counter()  # open ones, by address
        self.stopping = asyncio.Event()
