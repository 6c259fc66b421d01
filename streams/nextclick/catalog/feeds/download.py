"""Where a feed is: a path, or a URL to fetch it from."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, NamedTuple

from nextclick.errors import NextclickError
from nextclick.events.files.sources import find_files

LARGEST_FEED = 4_000_000_000
SILENT_SECONDS = 60
LONGEST_SECONDS = 1800
_BLOCK = 1 << 20
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}

Validators = dict[str, str]  # they differ if the feed may have changed


class Fetched(NamedTuple):
    """`files` have their names for messages. There are none if the feed is as it was."""

    files: dict[Path, str]
    validators: Validators


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def name_of(source: str) -> str:
    """A URL's password and query often hold a secret.

    >>> name_of("https://ann:secret@shop.example/feed.xml?token=secret")
    'https://shop.example/feed.xml'
    """
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", source, flags=re.DOTALL) if is_url(source) else source


@contextmanager
def fetched(source: str, known: Validators | None = None, name: str | None = None) -> Iterator[Fetched]:
    if is_url(source):
        with NamedTemporaryFile(prefix="nextclick-") as copy:
            validators = _download(source, known or {}, copy)
            yield Fetched({} if validators is None else {Path(copy.name): name_of(source)}, validators or {})
        return
    if re.match(r"[a-zA-Z][a-zA-Z0-9+]+://", source):
        raise NextclickError(f"Cannot fetch a feed by {source.partition(':')[0]}. Use https, http or a file.")
    paths = find_files([source])
    before = _stamps(paths)
    yield Fetched({} if before and before == known else {path: name or str(path) for path in paths}, before)
    if _stamps(paths) != before:
        raise NextclickError(f"{source} changed while it was read. Write it elsewhere, and then rename it.")


def _stamps(paths: list[Path]) -> Validators:
    found = {path: path.stat() for path in paths if path.is_file()}
    return {str(path): f"{each.st_ino} {each.st_size} {each.st_mtime_ns}" for path, each in found.items()}


def _download(url: str, known: Validators, copy: IO[bytes]) -> Validators | None:
    """A gzip encoding is left on, so that the reader can tell if it is cut short."""
    import requests
    from urllib3.exceptions import HTTPError, ProtocolError, ReadTimeoutError

    headers = {"User-Agent": "nextclick", "Accept-Encoding": "gzip"} | known
    deadline = time.monotonic() + LONGEST_SECONDS

    def failure(cause: str) -> NextclickError:
        return NextclickError(f"Cannot fetch {name_of(url)}: {cause}. Check the URL and its server.")

    try:
        with requests.get(url, headers=headers, stream=True, timeout=SILENT_SECONDS) as response:
            if response.status_code == 304 and known:
                return None
            if response.status_code != 200:
                raise failure(f"it answered {response.status_code}")
            while block := response.raw.read1(_BLOCK):
                copy.write(block)
                if copy.tell() > LARGEST_FEED:
                    raise failure(f"it is over {LARGEST_FEED:,} bytes")
                if time.monotonic() > deadline:
                    raise failure(f"it takes over {LONGEST_SECONDS} seconds")
            copy.flush()
            return {
                ask: response.headers[name] for name, ask in _CONDITIONS.items() if name in response.headers
            }
    # The library's own messages quote the whole URL.
    except (requests.Timeout, ReadTimeoutError):
        raise failure(f"it was silent for {SILENT_SECONDS} seconds") from None
    except ProtocolError:
        raise failure("the answer was cut short") from None
    except requests.exceptions.SSLError:
        raise failure("its certificate is not trusted, or it does not speak TLS") from None
    except requests.ConnectionError:
        raise failure("the server cannot be reached, or hung up") from None
    except requests.TooManyRedirects:
        raise failure("it redirects without end") from None
    except (requests.RequestException, HTTPError, ValueError) as error:
        raise failure(type(error).__name__) from None
    except OSError as error:
        raise NextclickError(f"Cannot save {name_of(url)}: {error.strerror}. Make room in TMPDIR.") from None
