"""Fetches the servers' programs, once: Kafka through Maven, the rest from conda-forge."""

import asyncio
import hashlib
import os
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from nextclick.errors import NextclickError
from nextclick.stack.account import home

HERE = Path(__file__).parent
PACKAGES = ["redis-server 8.*", "postgresql 18.*", "openjdk 25.*", "maven 3.*"]
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def install() -> Path:
    """Returns a folder with the programs in `bin` and Kafka's jars in `kafka`."""
    recipe = " ".join(PACKAGES).encode() + (HERE / "pom.xml").read_bytes()
    folder = home() / f"programs-{hashlib.sha256(recipe).hexdigest()[:8]}"
    with FileLock(home() / "programs.lock"):
        if not (folder / "complete").exists():
            print(f"Fetching Kafka, Redis and PostgreSQL into {folder}, once (300 MB).", file=sys.stderr)
            umask = os.umask(0o022)  # root's servers run as another user
            try:
                shutil.rmtree(folder, ignore_errors=True)
                asyncio.run(_fetch_packages(folder))
                _fetch_kafka(folder)
                (folder / "complete").touch()
            finally:
                os.umask(umask)
    return folder


async def _fetch_packages(folder: Path) -> None:
    import rattler

    try:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=machine)
        await rattler.install(records, folder, show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        cause = " ".join(str(error).split())
        raise NextclickError(
            f"Cannot fetch the servers from conda-forge: {cause}. Check the network and try again."
        ) from None


def _fetch_kafka(folder: Path) -> None:
    # This JDK knows only public authorities. Behind a company's proxy it needs the system's too.
    trust_store = folder / "trusted-certificates"
    authorities = ssl.create_default_context().get_ca_certs(binary_form=True)
    java = [folder / "bin/java", HERE / "TrustStore.java", trust_store]
    subprocess.run(java, input=b"".join(authorities), check=True)

    shutil.copy(HERE / "pom.xml", folder)
    trust = f"-Djavax.net.ssl.trustStore={trust_store.name} -Djavax.net.ssl.trustStorePassword=changeit"
    environment = {
        **os.environ,
        "JAVA_HOME": str(folder / "lib/jvm"),
        "MAVEN_OPTS": f"{trust} {os.environ.get('MAVEN_OPTS', '')}",
    }
    log = folder / "maven.log"
    # Java's idea of the home folder ignores HOME, and may be no place that we can write to.
    downloads = folder / "maven-downloads"
    options = ["--batch-mode", "--strict-checksums", f"-Dmaven.repo.local={downloads}"]
    maven = [str(folder / "bin/mvn"), *options, COPY_JARS, "-DoutputDirectory=kafka"]
    with log.open("wb") as output:
        failed = subprocess.call(maven, cwd=folder, env=environment, stdout=output, stderr=output)
    if failed:
        raise NextclickError(
            f"Maven cannot fetch Kafka; {log} says why. Check the network, or name your proxy or mirror "
            "in ~/.m2/settings.xml."
        )
    shutil.rmtree(downloads)
