"""Text as terms of the text index: without accents, stemmed, and in pairs where words are not spaced."""

import re
import unicodedata
from array import array
from functools import cache, lru_cache

from Stemmer import Stemmer
from xxhash import xxh32_intdigest

from nextclick.errors import NextclickError
from nextclick_models.signals.text_index import EXACT

MOST_WORDS = 400  # that are indexed, of one field of a row

_UNSPACED = "\u0e01-\u0e5b\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"  # Thai, Japanese, Chinese, Korean
_MARKS = "\u0300-\u036f\u0900-\u0963\u0981-\u0dff"  # which `\w` lacks
_WORD = re.compile(f"[{_UNSPACED}]+|(?:[^\\W_{_UNSPACED}]|[{_MARKS}])+")
_ASCII_WORDS = str.maketrans({n: chr(n).lower() if chr(n).isalnum() else " " for n in range(128)})
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_ACCENTS = re.compile("[\u0300-\u036f]")
_LETTERS = str.maketrans({"ı": "i", "ł": "l", "ø": "o", "đ": "d", "æ": "ae", "œ": "oe"})
_BY_SCRIPT = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic"}
_MOST_REMEMBERED = 500_000


def words_of(text: str, singly: bool = False) -> list[str]:
    """With `singly`, unspaced text also gives each character, which a query of one can then find.

    >>> words_of("Qualità, 2-man"), words_of("東京タワー")
    (['qualità', '2', 'man'], ['東京', '京タ', 'タワ', 'ワー'])
    """
    if text.isascii():
        return text.translate(_ASCII_WORDS).split()
    found: list[str] = []
    for word in _WORD.findall(unicodedata.normalize("NFKC", text).casefold()):
        if _IS_UNSPACED(word) and len(word) > 1:
            found += [word[at : at + 2] for at in range(len(word) - 1)] + list(word if singly else "")
        else:
            found.append(word)
    return found


def term_of(text: str, exact: bool = False) -> int:
    return xxh32_intdigest(text.encode()) & ~EXACT | exact


def folded(word: str) -> str:
    return (
        word if word.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", word)).translate(_LETTERS)
    )


class Stems(dict[str, int]):
    """A word's term. Words repeat, and stemming is most of what indexing would cost."""

    def __init__(self, language: str) -> None:
        self._language = language
        self.of_query = lru_cache(4096)(self._of_query)
        _stemmer(language)

    def __missing__(self, word: str) -> int:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        # Accents go first, so that a word typed without them has the same stem.
        language = _BY_SCRIPT.get(unicodedata.name(word[0], "").partition(" ")[0], self._language)
        self[word] = term = term_of(folded(_stemmer(language).stemWord(folded(word))))
        return term

    def of_text(self, text: str) -> bytes:
        """As an array of uint32."""
        return array("I", [*map(self.__getitem__, words_of(text)[:MOST_WORDS])]).tobytes()

    def _of_query(self, query: str, most: int) -> list[int]:
        words = list(dict.fromkeys(words_of(query)))
        exact = (term_of(folded(word), exact=True) for word in words)
        return list(dict.fromkeys([*map(self.__getitem__, words), *exact]))[:most]


stems_in = cache(Stems)


@cache
def _stemmer(language: str) -> Stemmer:
    try:
        return Stemmer(language, 0)
    except KeyError:
        raise NextclickError(f"engine.language {language!r} is unknown. Use a name like german.") from None
