import re
from pathlib import Path

import msgspec
import pytest

from nextclick import NextclickError
from nextclick.settings import Settings, load_settings


def test_variables_override_the_file(tmp_path):
    path = tmp_path / "nextclick.toml"
    path.write_text('kafka = "a:1"\n[engine]\ntop = 3\ntime_zone = "Europe/Rome"\n')
    variables = {
        "NEXTCLICK_CONFIG": str(path),
        "NEXTCLICK_ENGINE_TOP": "8",
        "NEXTCLICK_INPUT_TYPES": '{"buy": "purchase"}',
    }
    settings = load_settings(environ=variables | {"NEXTCLICK_SERVICE_HOST": "set by Kubernetes"})
    assert (settings.kafka, settings.engine.top, settings.engine.time_zone) == ("a:1", 8, "Europe/Rome")
    assert settings.input.types == {"buy": "purchase"}


@pytest.mark.parametrize(
    ("text", "variables", "named"),
    [
        ("[engine]\ntpo = 3", {}, "tpo"),
        ("[engine", {}, "TOML"),
        ("", {"NEXTCLICK_ENGINE_TOP": "many"}, "NEXTCLICK_ENGINE_TOP"),
        ("", {"NEXTCLICK_KAFAK": "a:1"}, "NEXTCLICK_KAFKA"),
        ("", {"NEXTCLICK_LIBRDKAFKA": "a=b"}, "JSON"),
    ],
)
def test_a_mistake_stops_start_up_with_its_name(tmp_path, text, variables, named):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(NextclickError, match=named):
        load_settings(tmp_path / "s.toml", variables)


def test_the_manual_lists_every_setting_and_no_other():
    page = (Path(__file__).parent.parent / "docs" / "settings.md").read_text()
    real = set()
    for name, value in msgspec.structs.asdict(Settings()).items():
        is_section = isinstance(value, msgspec.Struct)
        real |= {f"{name}.{key}" for key in value.__struct_fields__} if is_section else {name}
    listed = set(re.findall(r"^\| `([a-z_.]+)` \|", page, re.MULTILINE))
    for section, keys in re.findall(r"^\| `\[(\w+)\]` \|(.*?)\|", page, re.MULTILINE):
        listed |= {f"{section}.{key}" for key in re.findall(r"\w+", keys)}
    assert listed == real
