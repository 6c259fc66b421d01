"""Fuzzes one parser with atheris: python -m tests.fuzz.run TARGET [libFuzzer's options]"""

import json
import random
import sys
from pathlib import Path
from tempfile import mkdtemp

ODD = [
    None,
    True,
    -1,
    0,
    0.5,
    1e14,
    1e300,
    10**30,
    "",
    " ",
    "null",
    "-1",
    "1,234",
    "\ud800",
    "²",
    "[]",
    [],
    {},
]


def mutated(value, names, chance):
    """Changes one part of a JSON value. Changing bytes alone seldom leaves valid JSON."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.1:
        return chance.choice(
            [chance.choice(ODD), chance.choice(names), [value, value], {chance.choice(names): value}]
        )
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    target = chance.choice(names) if isinstance(value, dict) and chance.random() < 0.3 else key
    value[target] = mutated(json.loads(json.dumps(value[key])), names, chance)
    return value


def main():
    import atheris

    # Before the tracing begins, as numba cannot compile traced code.
    from nextclick.engine.writer import recommendations, sessions  # noqa: F401

    with atheris.instrument_imports(include=["nextclick"], exclude=["nextclick_models"]):
        from tests.fuzz.targets import TARGETS, seeds

    name, *options = sys.argv[1:]
    folder = Path(mkdtemp(prefix="nextclick-fuzz-"))
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds(name)):
        (corpus / str(number)).write_bytes(seed)
    sources = [path.read_text() for path in Path("streams/nextclick/events").rglob("*.py")]
    names = sorted({word for text in sources for word in text.split('"')[1::2] if word.isidentifier()})

    def mutate(data, most, seed):
        chance = random.Random(seed)
        if data[:1] == b"{" and chance.random() < 0.7:
            try:
                return json.dumps(mutated(json.loads(data), names, chance)).encode()[:most]
            except (ValueError, RecursionError):
                pass
        return atheris.Mutate(data, most)

    limits = ["-max_total_time=120", "-rss_limit_mb=2048", "-timeout=20", f"-artifact_prefix={folder}/"]
    atheris.Setup(
        [name, str(corpus), *limits, *options],
        lambda data: TARGETS[name][0](data, folder),
        custom_mutator=mutate,
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
