"""Refuses addresses that are not public, at the moment of connecting, so that DNS cannot answer twice."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpcore

from genjin.errors import PermanentError, RetryableError

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[list[str]]]

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Python counts these as global, on some versions or on all. The last is Azure's host agent.
_SPECIAL = [ip_network(text) for text in ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20", "168.63.129.16/32")]
_PATIENCE_PER_ADDRESS_S = 3.0


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 address stands for, if it stands for one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def is_public(address: Address) -> bool:
    address = _unwrapped(address)
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in network for network in _SPECIAL)


async def resolve(host: str) -> list[str]:
    with suppress(ValueError):
        return [str(ip_address(host))]
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class AddressGuard(httpcore.AsyncNetworkBackend):
    def __init__(self, allow: Iterable[str], resolver: Resolver = resolve) -> None:
        self._resolve = resolver
        self._backend = httpcore.AnyIOBackend()
        self._networks = []
        self._hosts = set()
        for entry in allow:
            try:
                self._networks.append(ip_network(entry, strict=False))
            except ValueError:
                self._hosts.add(entry.lower().rstrip("."))

    async def permitted(self, host: str) -> list[str]:
        """The host's addresses that may be called: one at least."""
        try:
            addresses = await self._resolve(host)
        except UnicodeError:
            raise PermanentError("bad_url", "url: the host is not a valid name") from None
        except OSError:
            raise RetryableError("network", f"the name {host} could not be resolved") from None
        if host.lower().rstrip(".") in self._hosts:
            return addresses
        if permitted := [text for text in addresses if self._permits(ip_address(text))]:
            return permitted
        raise PermanentError("address_refused", f"{host} is not a public address: list it in http.allow to call it")

    def _permits(self, address: Address) -> bool:
        return is_public(address) or any(address in network for network in self._networks)

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        *others, last = await self.permitted(host)
        for address in others:
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return await self._backend.connect_tcp(address, port, _PATIENCE_PER_ADDRESS_S)
        return await self._backend.connect_tcp(last, port, timeout)
