import time

import pytest

from nextclick import NextclickError
from nextclick.kafka.clients import make_producer
from nextclick.kafka.tokens import TokenProvider
from nextclick.settings import Settings


@pytest.fixture
def answers(monkeypatch):
    """What `time:next_token` will return, last first."""
    answers = []
    monkeypatch.setattr(time, "next_token", answers.pop, raising=False)
    return answers


def test_a_token_is_renewed_halfway_and_kept_if_that_fails(answers, monkeypatch):
    now = [1000]
    monkeypatch.setattr(time, "time", lambda: now[0])
    answers += [("second", 1200), ("first", 1100)]
    provider, given = TokenProvider("time:next_token"), []
    for now[0] in (1049, 1050, 1150):
        given.append(provider.token())
    assert given == [("first", 1100), ("second", 1200), ("second", 1200)]


@pytest.mark.parametrize(
    ("answer", "said"), [("token", "gave no token"), (("token", time.time() * 1000), "in seconds since 1970")]
)
def test_a_wrong_function_is_named_at_start(answers, answer, said):
    answers.append(answer)
    with pytest.raises(NextclickError, match=said):
        TokenProvider("time:next_token")


def test_kerberos_is_explained():
    with pytest.raises(NextclickError, match="has no Kerberos"):
        make_producer(Settings(kafka="127.0.0.1:9", librdkafka={"security.protocol": "SASL_PLAINTEXT"}))
