"""Network addresses in log lines: which is the client's, and how to keep none."""

import re
from functools import lru_cache
from ipaddress import ip_address, ip_network

_INTERNAL = [
    ip_network(each)
    for each in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
]
_SERVER_PORTS = ("80", "443", "8080", "8443")
_NO_ADDRESS = ("", "-", "unknown")
_WRAPPED = re.compile(
    r"""(?:[\w./-]*[g-z][\w./-]*[:=])?["'(]*
    (?:\[(?P<six>[^\]]+)\]|(?P<four>[\d.]+)|(?P<bare>[0-9a-f:.]+))(?::(?P<port>\d+))?["')]*""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_SEPARATORS = re.compile(r"[\s,;+]+")
# A browser's version, as in Chrome/124.0.0.0, is matched so that it can be kept.
_VERSION_OR_IPV4 = re.compile(
    r"([A-Z][A-Za-z]{1,20}/[\d.]{7})|(?<!\d)\d{1,3}(?:\.\d{1,3}){3}(?!\d)", re.ASCII
)
_THREE_DOTS = re.compile(r"\.\d{1,3}\.\d{1,3}\.\d")  # far quicker to rule out
_GROUP = "[0-9a-fA-F]{1,4}"
_IPV6 = re.compile(
    rf"(?<![^\W_])(?:(?:{_GROUP}:){{7,}}{_GROUP}|(?:{_GROUP}:){{1,8}}:(?:{_GROUP}:?){{0,8}}(?![g-z]))"
)


@lru_cache(maxsize=4096)
def client_address(lead: str, forwarded: str) -> str:
    """`lead` is what stands before a line's two user fields, and `forwarded` an X-Forwarded-For after them.

    Proxies add themselves at the end, so the client is the first address that is not an internal one.

    >>> client_address('web | "203.0.113.5:50123, 10.0.0.9" 10.0.0.1', "-")
    '203.0.113.5'
    """
    words = _SEPARATORS.split(lead)
    start = len(words)
    while start and (words[start - 1].strip("\"'()[]") in _NO_ADDRESS or _unwrapped(words[start - 1])):
        start -= 1
    found = [each for word in (*_SEPARATORS.split(forwarded), *words[start:]) if (each := _unwrapped(word))]
    return min(found, key=lambda each: each[1])[0] if found else words[-1]


def _unwrapped(word: str) -> tuple[str, int] | None:
    """The address without quotes, brackets or port, and how unlikely it is to be a visitor's."""
    parts = _WRAPPED.fullmatch(word) if len(word) < 300 else None
    if parts is None:
        return None
    text = parts["six"] or parts["four"] or parts["bare"]
    try:
        address = ip_address(text)
    except ValueError:
        return None
    address = getattr(address, "ipv4_mapped", None) or address
    is_internal = address.is_loopback or address.is_link_local or any(address in each for each in _INTERNAL)
    return text, 2 if parts["port"] in _SERVER_PORTS else is_internal


def masked(text: str) -> str:
    """
    >>> masked("from 203.0.113.5:80 and [2001:db8::1] at 10:00:00, with Chrome/124.0.0.0")
    'from -:80 and [-] at 10:00:00, with Chrome/124.0.0.0'
    """
    if _THREE_DOTS.search(text):
        text = _VERSION_OR_IPV4.sub(lambda found: found[1] or "-", text)
    return _IPV6.sub("-", text) if "::" in text or text.count(":") > 6 else text
