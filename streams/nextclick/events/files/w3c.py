"""The W3C extended log format, of CloudFront and IIS. Its lines are rewritten in the combined format."""

import re
from datetime import date
from urllib.parse import unquote_to_bytes

from nextclick.errors import NextclickError
from nextclick.events.times import MONTHS
from nextclick.events.values import Invalid

FIELDS_LINE = b"#Fields:"
_NEEDED = ("date", "time", "c-ip", "cs-method", "cs-uri-stem", "sc-status")
_FORWARDED = ("x-forwarded-for", "cs(x-forwarded-for)")
_MONTHS = [name.title() for name in MONTHS]
_UNSAFE = re.compile(rb'[^ -~]|["\\]')


class W3cLog:
    def __init__(self, name: str) -> None:
        self._name = name
        self._fields: list[str] = []

    def combined(self, line: bytes) -> bytes | None:
        """None for a directive. A server that restarts may name other fields in the middle of a file."""
        if line.startswith(FIELDS_LINE):
            self._fields = line.removeprefix(FIELDS_LINE).decode(errors="replace").lower().split()
            if missing := [name for name in _NEEDED if name not in self._fields]:
                raise NextclickError(
                    f"{self._name} is a W3C access log without {', '.join(missing)}. Log those fields too."
                )
        if line.startswith(b"#"):
            return None
        # CloudFront separates by tabs, and escapes every value. IIS writes a space as a plus.
        is_cloudfront = b"\t" in line
        cells = [*map(unquote_to_bytes, line.strip().split(b"\t"))] if is_cloudfront else line.split()
        try:
            row = dict(zip(self._fields, map(_escaped, cells), strict=True))
            day = date.fromisoformat(row["date"])
        except (ValueError, KeyError):
            raise Invalid("access log line is damaged", "it does not fit the line #Fields") from None
        query = row.get("cs-uri-query", "-")
        url = row["cs-uri-stem"] + ("" if query == "-" else f"?{query}")
        text = (
            f"{row['c-ip']} - - [{day.day:02}/{_MONTHS[day.month - 1]}/{day.year}:{row['time'][:8]} +0000] "
            f'"{row["cs-method"]} {url} HTTP/1.1" {row["sc-status"]} -'
        )
        if agent := row.get("cs(user-agent)"):
            agent = agent.replace("%20" if is_cloudfront else "+", " ")
            forwarded = next((row[name] for name in _FORWARDED if name in row), "-")
            text += f' "{row.get("cs(referer)", "-")}" "{agent}" "{forwarded}"'
        return text.encode()


def _escaped(cell: bytes) -> str:
    return _UNSAFE.sub(lambda found: b"\\x%02x" % found[0][0], cell).decode()
