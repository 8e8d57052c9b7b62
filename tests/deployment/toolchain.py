"""Runs SAM and ministack, from the environments that `make test` installs, against loopback only."""

import json
import os
import platform
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import botocore.session
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.template.cloudformation import ACCOUNT, REGION, ROOT

SAM = ROOT / ".tools/sam/bin/sam"
MINISTACK_PYTHON = ROOT / ".tools/ministack/bin/python"
# Nothing listens on the discard port, so a call that is meant for no server reaches none.
NOWHERE = "http://127.0.0.1:9"


def environment(endpoint=NOWHERE, **extra):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "WARDEN_", "MAKE"))}
    return kept | {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": endpoint,
        "SAM_CLI_TELEMETRY": "0",
        "SAM_CLI_POLL_DELAY": "0.2",
        "NO_PROXY": "127.0.0.1",
        **extra,
    }


def run(*command, env, cwd=ROOT, status=0):
    """Returns all that the command printed."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    result = subprocess.run([*map(str, command)], env=env, cwd=cwd, text=True, timeout=600, **pipes)
    assert result.returncode == status, result.stdout
    return result.stdout


def build_environment(**extra):
    """For the interpreter and machine that ministack runs the functions on, whatever the template says."""
    version = run(MINISTACK_PYTHON, "-c", "import sysconfig; print(sysconfig.get_python_version())", env=environment())
    machine = platform.machine().replace("arm64", "aarch64")
    return environment(
        PYTHON=str(MINISTACK_PYTHON),
        LAYER_PYTHON=version.strip(),
        LAYER_PLATFORM=f"{machine}-{'apple-darwin' if sys.platform == 'darwin' else 'manylinux_2_28'}",
        **extra,
    )


def sam_build(directory, policy, *options, status=0, source=ROOT):
    env = build_environment(POLICY=str(policy))
    return run(SAM, "build", "--build-dir", directory, *options, env=env, cwd=source, status=status)


def eventually(check, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not check():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)


class Ministack:
    def __init__(self, url, certificate):
        self.url, self._certificate = url, certificate
        # `sam delete` accepts a nested template's address only if it starts with https://s3, hence the user name.
        s3 = url.replace("https://", "https://s3@")
        self.environment = environment(url, AWS_CA_BUNDLE=certificate, AWS_ENDPOINT_URL_S3=s3)
        self._session = botocore.session.Session()

    def client(self, service):
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        return self._session.create_client(service, REGION, endpoint_url=self.url, verify=self._certificate, **keys)

    def put_events(self, *events):
        """Onto the default bus, where AWS puts them."""
        entries = [
            {"Source": e["source"], "DetailType": e["detail-type"], "Detail": json.dumps(e["detail"])} for e in events
        ]
        assert self.client("events").put_events(Entries=entries)["FailedEntryCount"] == 0

    def sam(self, *arguments):
        return run(SAM, *arguments, "--region", REGION, "--config-file", ROOT / "samconfig.toml", env=self.environment)


def _certify(directory):
    """The template's queues and topics refuse plain HTTP, and ministack enforces that."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=ministack")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(hours=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    (directory / "certificate.pem").write_bytes(certificate.public_bytes(Encoding.PEM))
    (directory / "key.pem").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return str(directory / "certificate.pem"), str(directory / "key.pem")


@contextmanager
def ministack(directory, routes=None):
    """`routes` sends the functions' calls to other servers, by the service's name in AWS_ENDPOINT_URL_*."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, (certificate, key) = f"https://127.0.0.1:{port}", _certify(directory)
    env = environment(
        url,
        AUTH="true",
        BIND_HOST="127.0.0.1",
        GATEWAY_PORT=str(port),
        MINISTACK_HOST="127.0.0.1",
        MINISTACK_ACCOUNT_ID=ACCOUNT,
        USE_SSL="1",
        MINISTACK_SSL_CERT=certificate,
        MINISTACK_SSL_KEY=key,
        AWS_CA_BUNDLE=certificate,
        TMPDIR=str(directory),
        # These two listen on every interface, and with Docker in reach it would remove others' containers.
        SFTP_ENABLED="0",
        IOT_MTLS_ENABLED="0",
        DOCKER_HOST=f"unix://{directory}/no-docker.sock",
        **{f"AWS_ENDPOINT_URL_{service}": address for service, address in (routes or {}).items()},
    )
    command = [MINISTACK_PYTHON, Path(__file__).with_name("ministack_launcher.py")]
    log = directory / "ministack.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, env=env, cwd=directory, stdout=output, stderr=output, start_new_session=True)

    def listening():
        assert server.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(listening, "ministack to start")
        yield Ministack(url, certificate)
    finally:
        # Its group holds the functions' processes too.
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
