"""The items of RSS and the entries of Atom, as flat records, one at a time. No entity is expanded."""

import codecs
import re
from collections.abc import Iterator
from functools import lru_cache
from html import escape, unescape
from typing import Literal
from urllib.parse import urljoin

from lxml import etree

from nextclick.catalog.feeds.cells import plain_text
from nextclick.catalog.feeds.dialect import Record, Records
from nextclick.errors import NextclickError
from nextclick.events.files.sources import InputFile

Element = etree._Element

_ATOM = "http://www.w3.org/2005/Atom"
_PREFIXES = {
    _ATOM: "",
    "http://purl.org/rss/1.0/": "",
    "http://backend.userland.com/rss2": "",
    "http://base.google.com/ns/1.0": "g:",
    "https://base.google.com/ns/1.0": "g:",
    "http://base.google.com/cns/1.0": "c:",
    "http://purl.org/dc/elements/1.1/": "dc:",
    "http://purl.org/rss/1.0/modules/content/": "content:",
    "http://search.yahoo.com/mrss/": "media:",
    "http://www.itunes.com/dtds/podcast-1.0.dtd": "itunes:",
}
_ITEM_TAGS = {"rss": "item", "RDF": "item", "feed": "entry"}
_PICTURE = re.compile(r"\.(jpe?g|png|gif|webp|avif)(\?|$)", re.IGNORECASE)
_SPECIAL = frozenset(
    {"title", "link", "category", "author", "summary", "content", "enclosure", "itunes:image"}
    | {"media:thumbnail", "media:content", "media:group", "g:structured_title", "g:structured_description"}
)
_START = re.compile(rb"(\xef\xbb\xbf)?\s*(?=<)")


def is_xml(head: bytes) -> bool:
    return bool(_START.match(head)) or head.startswith((codecs.BOM_UTF16_LE + b"<\0", b"\xfe\xff\0<"))


def root_of(source: InputFile) -> str:
    for _, root in _parsed(source, "start", None):
        dtd = root.getroottree().docinfo.internalDTD
        if dtd is not None and dtd.entities():
            raise NextclickError(f"{source.name} declares XML entities, which are not read. Write them out.")
        if (name := str(root.tag).rpartition("}")[2]) in _ITEM_TAGS:
            return name
        what = "a web page" if name.lower() == "html" else f"XML of <{name[:50]}>"
        raise NextclickError(f"{source.name} is {what}, and not RSS or Atom. Check that it is the feed.")
    raise AssertionError("XML has a root")


def read_items(source: InputFile, root: str) -> Records:
    for line, item in _parsed(source, "end", "{*}" + _ITEM_TAGS[root]):
        parent = item.getparent()
        assert parent is not None
        if parent.getparent() is not None and not str(parent.tag).endswith("channel"):
            continue  # a part of an item
        record: Record = {}
        _add_children(record, item)
        yield line, record
        item.clear()
        while item.getprevious() is not None:
            del parent[0]


def _parsed(
    source: InputFile, event: Literal["start", "end"], tag: str | None
) -> Iterator[tuple[int, Element]]:
    # Blank lines above the declaration are not XML, but sites' plug-ins often leave them.
    blank = found[0] if (found := _START.match(source.head)) else b""
    above = blank.count(b"\n")
    with source.open() as file:
        file.read(len(blank))
        elements = etree.iterparse(
            file, (event,), tag=tag, resolve_entities=False, remove_comments=True, remove_pis=True
        )
        try:
            for _, element in elements:
                yield (element.sourceline or 0) + above, element
        except etree.XMLSyntaxError as error:
            if re.search(rb"<!doctype html|<html", source.head[:500], re.IGNORECASE):
                raise NextclickError(f"{source.name} is a web page. Check that it is the feed.") from None
            line, column = error.position
            raise NextclickError(
                f"{source.name} is cut short or is not XML, at line {line + above}, column {column}: "
                f"{error.msg.partition(', line ')[0].strip()[:200]}. Export it again."
            ) from None


@lru_cache(maxsize=1024)
def _name(tag: str, prefix: str | None = None) -> str | None:
    """With the usual prefix, whichever the file gives it."""
    space, _, name = tag.lstrip("{").rpartition("}")
    if not space or space in _PREFIXES:
        return _PREFIXES.get(space, "") + name
    return None if prefix is None else f"{prefix}:{name}".lstrip(":")


def _add_children(record: Record, item: Element) -> None:
    for child in item.iterchildren("*"):
        name = _name(tag := str(child.tag)) or _name(tag, child.prefix or "") or ""
        if name not in _SPECIAL:
            value = _text(child) if len(child) else (child.text or "").strip()
        elif name == "media:group":
            _add_children(record, child)
            continue
        else:
            name, value = _special(name, child)
        if not value:
            continue
        if name not in record:
            record[name] = value
        elif type(record[name]) is str:
            record[name] = [record[name], value]
        else:
            record[name].append(value)


def _text(element: Element) -> str:
    """An entity that an older RSS takes from its DTD is one of HTML's."""
    if not len(element):
        return (element.text or "").strip()
    between = " " if isinstance(element[0].tag, str) else ""
    return " ".join(unescape(between.join(element.itertext())).split())


def _special(name: str, element: Element) -> tuple[str, str]:
    """Elements whose value is in an attribute or a child, or may be HTML."""
    get, is_atom = element.get, _ATOM in str(element.tag)
    if name == "link" and (href := get("href")):
        relation, url = get("rel", "alternate"), _absolute(element, href)
        if relation == "enclosure" and get("type", "").startswith("image/"):
            return "enclosure", url
        return name, url if relation == "alternate" else ""
    if name in ("enclosure", "media:content", "media:thumbnail", "itunes:image"):
        url, kind = get("url") or get("href") or "", get("medium") or get("type")
        is_picture = kind.startswith("image") if kind else "content" not in name or _PICTURE.search(url)
        return name, url if is_picture else ""
    if name == "category":
        return name, unescape(get("label") or get("term") or _text(element))
    if name == "author":
        return name, (element.findtext("{*}name") or _text(element)).strip()
    if name.startswith("g:structured"):
        return name, (element.findtext("{*}content") or "").strip()
    text = _text(element)
    if name == "title":
        return name, plain_text(text) if get("type") == "html" else text if is_atom else _title(text)
    if is_atom and get("type") not in ("html", "text/html"):
        return name, escape(text)  # descriptions are taken as HTML
    return name, text


def _title(text: str) -> str:
    """RSS does not say whether a title is HTML. Many escape their quotes and dashes twice."""
    return re.sub(r"&#?\w+;", lambda found: unescape(found[0]), text) if "&" in text else text


def _absolute(element: Element, href: str) -> str:
    base = element.base or ""
    try:
        return urljoin(base, href) if "://" in base else href
    except ValueError:
        return href
