"""Turns librdkafka's TLS and SASL options into Faust's, so that one set of settings serves both."""

import asyncio
import ssl
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from aiokafka.abc import AbstractTokenProvider  # type: ignore[import-untyped]
from faust.auth import Credentials, GSSAPICredentials, OAuthCredentials, SASLCredentials, SSLCredentials

from nextclick.errors import NextclickError

PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
# To ignore one of these would make the connection less secure than was asked for.
UNSUPPORTED = ("ssl.keystore.location", "ssl.crl.location", "ssl.engine.location")


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, provide: Callable[[], tuple[str, float]]) -> None:
        self._provide = provide

    async def token(self) -> str:
        return (await asyncio.to_thread(self._provide))[0]


def credentials(librdkafka: Mapping[str, Any]) -> Credentials | None:
    """`librdkafka` is a client's whole configuration."""
    options = {name: str(value) for name, value in librdkafka.items()}
    protocol = options.get("security.protocol", "plaintext").lower()
    context = _tls_context(options) if protocol.endswith("ssl") else None
    if not protocol.startswith("sasl"):
        return SSLCredentials(context) if context else None

    mechanism = (options.get("sasl.mechanism") or options.get("sasl.mechanisms") or "GSSAPI").upper()
    if mechanism in PASSWORD_MECHANISMS:
        username, password = options.get("sasl.username"), options.get("sasl.password")
        return SASLCredentials(username=username, password=password, ssl_context=context, mechanism=mechanism)
    if mechanism == "OAUTHBEARER" and "oauth_cb" in librdkafka:
        return OAuthCredentials(oauth_cb=_Tokens(librdkafka["oauth_cb"]), ssl_context=context)
    if mechanism == "GSSAPI":
        service = options.get("sasl.kerberos.service.name", "kafka")
        return GSSAPICredentials(kerberos_service_name=service, ssl_context=context)
    raise NextclickError(
        f"Agents cannot log in to Kafka with {mechanism}. "
        f"Give them kafka_token, {', '.join(PASSWORD_MECHANISMS)}, GSSAPI or a client certificate."
    )


def _tls_context(options: dict[str, str]) -> ssl.SSLContext:
    for name in UNSUPPORTED:
        if name in options:
            raise NextclickError(f"Agents cannot use {name}. Give them PEM files instead, without it.")
    location = options.get("ssl.ca.location", "probe")
    authorities = {} if location == "probe" else {"capath" if Path(location).is_dir() else "cafile": location}
    try:
        context = ssl.create_default_context(
            cafile=authorities.get("cafile"),
            capath=authorities.get("capath"),
            cadata=options.get("ssl.ca.pem"),
        )
        if identity := _pem(options, "ssl.certificate") + _pem(options, "ssl.key"):
            with NamedTemporaryFile("w") as file:  # Python loads a certificate only from a file
                file.write(identity)
                file.flush()
                context.load_cert_chain(file.name, password=options.get("ssl.key.password", ""))
    except (OSError, UnicodeError) as error:
        raise NextclickError(f"Cannot load the TLS certificates: {error}. Check the ssl.* options.") from None
    if options.get("ssl.endpoint.identification.algorithm", "").lower() == "none":
        context.check_hostname = False
    if options.get("enable.ssl.certificate.verification", "").lower() in ("false", "f", "0"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _pem(options: dict[str, str], name: str) -> str:
    location = options.get(f"{name}.location")
    text = Path(location).read_text() if location else options.get(f"{name}.pem", "")
    return text and f"{text}\n"
