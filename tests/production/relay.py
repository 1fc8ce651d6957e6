"""A TLS front for a server on loopback, as a hosted Temporal has."""

import asyncio
import contextlib
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

SERVER_NAME = "temporal.test"


def _certificate(folder):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    valid = (now - timedelta(hours=1), now + timedelta(hours=1))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *valid)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert.pem", folder / "key.pem"


class Relay:
    """It requires a client certificate. One self-signed pair serves as both sides', and as the authority."""

    def __init__(self, upstream, folder):
        self._upstream = upstream.split(":")
        self.certificate, self.key = _certificate(folder)
        self.received = bytearray()
        """What clients sent, decrypted."""
        self._writers, self._handlers = [], []

    async def __aenter__(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.certificate, self.key)
        tls.load_verify_locations(self.certificate)
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.set_alpn_protocols(["h2"])
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0, ssl=tls)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self.refusing = False
        return self

    def cut(self):
        self.refusing = True
        for writer in self._writers:
            writer.transport.abort()

    async def __aexit__(self, *exc_info):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._handlers)

    async def _relay(self, reader, writer):
        self._handlers.append(asyncio.current_task())
        if self.refusing:
            return writer.transport.abort()
        up_reader, up_writer = await asyncio.open_connection(*self._upstream)
        self._writers += [writer, up_writer]
        return await asyncio.gather(_pipe(reader, up_writer, self.received), _pipe(up_reader, writer, bytearray()))


async def _pipe(reader, writer, seen):
    with contextlib.suppress(OSError):
        while chunk := await reader.read(65536):
            seen += chunk
            writer.write(chunk)
    writer.transport.abort()
