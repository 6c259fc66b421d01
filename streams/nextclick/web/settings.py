"""The `[serve]` settings."""

import re
from ipaddress import ip_network
from typing import Annotated

from msgspec import Meta, Struct


class ServeSettings(Struct, frozen=True, forbid_unknown_fields=True):
    allowed_origins: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    trusted_proxies: tuple[str, ...] = ()
    events_per_second: Annotated[float, Meta(gt=0)] = 50
    deadline_ms: Annotated[int, Meta(ge=1)] = 500
    monitor_host: str = "127.0.0.1"
    monitor_port: Annotated[int, Meta(ge=0, le=65535)] | None = None

    def __post_init__(self) -> None:
        for origin in self.allowed_origins:
            if not re.fullmatch(r"\*|[a-zA-Z][\w+.-]*://[^/\s]+/?", origin):
                raise ValueError(f"the origin {origin!r} must look like https://shop.example, with no path")
        for host in self.allowed_hosts:
            if not re.fullmatch(r"[\w.*-]+", host):
                raise ValueError(f"the host {host!r} must be a name alone, like recs.shop.example")
        for proxy in self.trusted_proxies:
            ip_network(proxy)
