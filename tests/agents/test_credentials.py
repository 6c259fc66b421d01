import json
import ssl
import subprocess

import pytest

from nextclick.agents.credentials import credentials
from nextclick.errors import NextclickError
from nextclick.stack.programs import install
from nextclick.stack.stack import temporary_stack
from tests.agents.site import Site, wait_until
from tests.analytics.visits import random_visits


@pytest.fixture
def certificate(tmp_path):
    """One self-signed certificate for 127.0.0.1, and its key, serve as authority, broker and client."""
    files = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=test"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [install() / "bin/openssl", *request, "-out", files[0], "-keyout", files[1]],
        check=True,
        capture_output=True,
    )
    return files


def test_agents_reach_a_broker_that_demands_tls_a_certificate_and_a_password(
    environment, certificate, tmp_path
):
    public, key = (file.read_text() for file in certificate)
    options = {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "shop",
        "sasl.password": "secret",
        "ssl.ca.location": str(certificate[0]),
        "ssl.certificate.location": str(certificate[0]),
        "ssl.key.pem": key,
    }
    login = (
        'org.apache.kafka.common.security.plain.PlainLoginModule required username="shop" password="secret"'
    )
    broker = {
        "listener.security.protocol.map": "SECURE:SASL_SSL,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "SECURE",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "listener.name.secure.plain.sasl.jaas.config": f'{login} user_shop="secret";',
        "listener.name.secure.ssl.client.auth": "required",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": key,
        "ssl.keystore.certificate.chain": public,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.certificates": public,
    }
    with temporary_stack() as secure:
        properties = secure.folder / "kafka/kafka.properties"
        added = "".join(f"{name}={' '.join(value.split())}\n" for name, value in broker.items())
        properties.write_text(properties.read_text().replace("PLAINTEXT://", "SECURE://") + added)
        secure.start("kafka")
        variables = {
            **environment,
            "NEXTCLICK_KAFKA": secure.kafka,
            "NEXTCLICK_LIBRDKAFKA": json.dumps(options),
        }
        with Site(variables, tmp_path) as site:
            site.start()
            site.publish(site.topics.sessions, random_visits(10))
            wait_until(lambda: site.stored() == 10)


def test_the_broker_is_verified_unless_the_settings_say_otherwise():
    def context(**options):
        return credentials({"security.protocol": "ssl", **options}).context

    assert credentials({}) is None
    assert (context().verify_mode, context().check_hostname) == (ssl.CERT_REQUIRED, True)
    unnamed = context(**{"ssl.endpoint.identification.algorithm": "none"})
    assert (unnamed.verify_mode, unnamed.check_hostname) == (ssl.CERT_REQUIRED, False)
    assert context(**{"enable.ssl.certificate.verification": False}).verify_mode == ssl.CERT_NONE


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sasl.mechanisms": "OAUTHBEARER"}, "OAUTHBEARER"),
        ({"ssl.keystore.location": "client.p12"}, "ssl.keystore.location"),
        ({"ssl.ca.location": "absent.pem"}, "No such file"),
    ],
)
def test_what_faust_cannot_do_is_refused_by_name(options, cause):
    with pytest.raises(NextclickError, match=cause):
        credentials({"security.protocol": "sasl_ssl", **options})
