import json
import logging

from hypothesis import given
from hypothesis import strategies as st

from nextclick.monitoring.logs import JsonFormatter

texts = st.text(max_size=300)


@given(texts)
def test_a_log_line_is_one_line_of_json(text):
    line = JsonFormatter().format(logging.makeLogRecord({"msg": text, "detail": text, "levelname": "INFO"}))
    assert "\n" not in line
    assert json.loads(line).items() >= {"message": text, "detail": text, "level": "info"}.items()
