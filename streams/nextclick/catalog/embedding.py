"""Embeddings from a row's text, by an ONNX sentence model. It needs the extra `nextclick[embeddings]`."""

import hashlib
import json
import re
import sqlite3
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow

try:
    import huggingface_hub
    import onnxruntime
    import tokenizers
    from huggingface_hub.utils.tqdm import disable_progress_bars
except ImportError:
    raise NextclickError(
        "Computing embeddings needs further packages. Run: pip install 'nextclick[embeddings]'"
    ) from None

Vector = NDArray[np.float16]

_NETWORKS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
_TOKENS, _CHARACTERS = 128, 2000
_ROWS_AT_ONCE, _TEXTS_AT_ONCE = 2000, 32
_DECIMALS = 4  # more would only lengthen the JSON
_KEPT_DAYS = 60
_FIRST = ("category", "brand", "tags")
_NOT_PROSE = re.compile(r"\d|://")  # codes, dates and links
_NOT_CONTENT = ("availability", "in_stock", "stock_status", "description", *_FIRST)


def text_of(row: CatalogRow) -> str:
    """What says most comes first, as the model reads only the start. Price and stock are no part of it.

    >>> text_of(CatalogRow("a", "Tent", price=9, attributes={"category": "Camping > Tents", "ean": "40123"}))
    'Tent. Camping, Tents'
    """
    texts = {
        name: value if isinstance(value, str) else ", ".join(value)
        for name, value in row.attributes.items()
        if isinstance(value, str | tuple)
    }
    others = [
        text for name, text in texts.items() if name not in _NOT_CONTENT and not _NOT_PROSE.search(text)
    ]
    parts = [row.title, *map(texts.get, _FIRST), *others, texts.get("description")]
    return ". ".join(filter(None, parts)).replace(" > ", ", ")[:_CHARACTERS]


class SentenceModel:
    def __init__(self, name: str) -> None:
        self._folder = _folder_of(name)
        networks = [self._folder / each for each in _NETWORKS if (self._folder / each).is_file()]
        if not networks or not (self._folder / _TOKENIZER).is_file():
            raise NextclickError(
                f"The model {name} lacks {_TOKENIZER} or {' or '.join(_NETWORKS)}. Choose one in ONNX form."
            )
        self._name, self._network = name, networks[0]
        with self._network.open("rb") as file:
            self.digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]

    @cached_property
    def _loaded(self) -> tuple[tokenizers.CompiledTokenizer, Any, bool]:
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(self._folder / _TOKENIZER))
            tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(max_length=_TOKENS)
            options = onnxruntime.SessionOptions()
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # lists need the cores
            pooling = self._folder / _POOLING
            by_first = pooling.is_file() and json.loads(pooling.read_text()).get("pooling_mode_cls_token")
            return tokenizer.compile(), onnxruntime.InferenceSession(self._network, options), bool(by_first)
        except Exception as error:  # neither library has a class of its own for these
            raise NextclickError(f"Cannot load the model {self._name}: {error}. Copy it again.") from None

    def vectors(self, texts: Sequence[str]) -> Iterator[tuple[str, Vector]]:
        """Of length 1. Texts of equal length go together, so that no time is spent on padding."""
        tokenizer, session, by_first = self._loaded
        by_length: dict[int, list[tuple[str, list[int]]]] = defaultdict(list)
        for text, encoding in zip(texts, tokenizer.encode_batch(texts), strict=True):
            by_length[len(encoding)].append((text, encoding.ids))
        for same in by_length.values():
            for start in range(0, len(same), _TEXTS_AT_ONCE):
                some, tokens = zip(*same[start : start + _TEXTS_AT_ONCE], strict=True)
                ids = np.array(tokens, np.int64)
                inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
                found = session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})[0]
                if found.ndim == 3:
                    found = found[:, 0] if by_first else found.mean(axis=1)
                found /= np.linalg.norm(found, axis=1, keepdims=True)
                yield from zip(some, found.astype(np.float16), strict=True)


def _folder_of(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        return Path(
            huggingface_hub.snapshot_download(name, allow_patterns=[*_NETWORKS, _TOKENIZER, _POOLING])
        )
    except Exception as error:  # its own, its HTTP client's or the disk's
        cause = str(error).strip().partition("\n")[0]
        raise NextclickError(
            f"{name} is no folder, and cannot be fetched from the Hugging Face Hub: {cause[:200]} "
            "Check the model's name."
        ) from None


class Embedder:
    """Vectors are kept in the user's cache folder, by the digest of their text."""

    def __init__(self, model: str) -> None:
        self.computed = 0
        self._model = SentenceModel(model)
        self._today = int(time.time() // 86_400)

    def embedded(self, rows: Iterable[CatalogRow], total: int) -> Iterator[CatalogRow]:
        """A row's own embedding is replaced: vectors of two models cannot be compared."""
        console, stream = Console(stderr=True), iter(rows)
        columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
        progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        path = user_cache_path("nextclick") / "embeddings" / f"{self._model.digest}.sqlite"
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with progress, closing(sqlite3.connect(path, timeout=60)) as cache:
                bar = progress.add_task("Embedding", total=total)
                cache.execute(
                    "CREATE TABLE IF NOT EXISTS vectors (text BLOB PRIMARY KEY, day INT, vector BLOB)"
                )
                while some := list(islice(stream, _ROWS_AT_ONCE)):
                    by_text: dict[str, list[CatalogRow]] = defaultdict(list)
                    for row in some:
                        row.embedding = None
                        by_text[text_of(row)].append(row)
                    progress.advance(bar, len(by_text.pop("", ())))
                    for text, vector in self._vectors(cache, list(by_text)):
                        embedding = tuple(vector.astype(float).round(_DECIMALS).tolist())
                        for row in by_text[text]:
                            row.embedding = embedding
                        progress.advance(bar, len(by_text[text]))
                    yield from some
                with cache:
                    cache.execute("DELETE FROM vectors WHERE day < ?", [self._today - _KEPT_DAYS])
        except (OSError, sqlite3.Error) as error:
            raise NextclickError(
                f"Cannot keep embeddings in {path}: {error}. Delete it, or set XDG_CACHE_HOME."
            ) from None

    def _vectors(self, cache: sqlite3.Connection, texts: list[str]) -> Iterator[tuple[str, Vector]]:
        keys = {text: hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts}
        missing, writes = [], []
        for text, key in keys.items():
            if found := cache.execute("SELECT day, vector FROM vectors WHERE text = ?", [key]).fetchone():
                if found[0] < self._today - _KEPT_DAYS // 2:
                    writes.append((key, self._today, found[1]))
                yield text, np.frombuffer(found[1], np.float16)
            else:
                missing.append(text)
        for text, vector in self._model.vectors(missing) if missing else ():
            writes.append((keys[text], self._today, vector.tobytes()))
            yield text, vector
        self.computed += len(missing)
        with cache:
            cache.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", writes)
