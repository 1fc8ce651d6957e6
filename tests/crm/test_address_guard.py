"""Only addresses of the test's own servers are dialled. Others are judged without a connection."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.responses import RedirectResponse

from activities.actions.request_url import ACTION
from adapters.http.client import HttpClient
from adapters.http.guard import AddressGuard, is_public
from adapters.http.settings import HttpSettings
from genjin.errors import PermanentError
from tests.crm.harness import bench_with, raw_server


def resolving_to(*addresses):
    async def resolve(host):
        return list(addresses)

    return resolve


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.0.1", "100.64.0.1", "224.0.0.1"),
        *("::1", "::", "fe80::1", "fd00::1", "fec0::1", "ff0e::1", "::7f00:1", "64:ff9b:1::1"),
        *("::ffff:127.0.0.1", "::ffff:100.64.0.1", "64:ff9b::7f00:1", "2002:7f00:1::"),
    ],
)
def test_an_address_that_is_not_public_is_seen_through_any_wrapping(address):
    assert not is_public(ip_address(address))


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"])
def test_a_public_address_is_public(address):
    assert is_public(ip_address(address))


async def test_only_the_permitted_addresses_of_a_name_are_used():
    resolver = resolving_to("10.0.0.5", "192.168.0.5")
    assert await AddressGuard(["10.0.0.0/8"], resolver).permitted("crm.test") == ["10.0.0.5"]
    assert len(await AddressGuard(["CRM.test"], resolver).permitted("crm.test")) == 2
    with pytest.raises(PermanentError, match=r"http\.allow"):
        await AddressGuard(["other.test"], resolver).permitted("crm.test")


@pytest.mark.parametrize("spelling", ["127.0.0.1", "localhost", "2130706433"])
async def test_loopback_is_refused_by_default(hook, spelling):
    async with bench_with(http={}) as web:
        error = await web.error(ACTION, {"url": hook.url.replace("127.0.0.1", spelling)})
    assert error.code == "address_refused"
    assert not hook.calls


async def test_every_redirect_is_checked(hook, elsewhere):
    hook.answer("/", RedirectResponse(elsewhere.url))
    async with bench_with(http={"allow": ["crm.test"]}) as web:
        web.services.get(HttpClient).guard.lookup = resolving_to("127.0.0.1")
        error = await web.error(ACTION, {"url": hook.url.replace("127.0.0.1", "crm.test")})
    assert error.code == "address_refused"
    assert (len(hook.calls), len(elsewhere.calls)) == (1, 0)


@pytest.mark.parametrize("entry", ["http://crm.test", "crm.test:8080", "10.0.0.0/33", "10.0.0"])
def test_an_allowance_that_could_never_match_is_refused(entry):
    with pytest.raises(ValueError, match="a network such as"):
        HttpSettings(allow=[entry])


def self_signed(name, path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


async def test_tls_verifies_the_name_although_the_guard_dials_an_address(web, tmp_path, monkeypatch):
    async def no_content(writer):
        writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")

    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "crm.pem"))
    web.services.get(HttpClient).guard.lookup = resolving_to("127.0.0.1")
    async with raw_server(no_content, self_signed("crm.test", tmp_path / "crm.pem")) as url:
        port = url.rpartition(":")[2]
        assert (await web.run(ACTION, {"url": f"https://crm.test:{port}"}))["status"] == 204
        assert (await web.error(ACTION, {"url": f"https://other.test:{port}"})).code == "bad_certificate"
