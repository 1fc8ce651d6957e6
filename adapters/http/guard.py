"""Refuses addresses that are not public.

The guard is the connection pool's resolver, so the address that it checked is the one that is dialled. A second DNS
answer cannot lead elsewhere.
"""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.helpers import is_ip_address

from genjin.errors import PermanentError, RetryableError

Address = IPv4Address | IPv6Address
Lookup = Callable[[str], Awaitable[list[str]]]

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Python counts these as global, on some versions or on all. The last is Azure's host agent.
_SPECIAL = [ip_network(text) for text in ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20", "168.63.129.16/32")]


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


async def dns_lookup(host: str) -> list[str]:
    with suppress(ValueError):
        return [str(ip_address(host))]
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class AddressGuard(AbstractResolver):
    def __init__(self, allow: Iterable[str], lookup: Lookup = dns_lookup, *, in_trial: bool = False) -> None:
        self.lookup = lookup
        self._in_trial = in_trial
        self._networks = []
        self._hosts = set()
        for entry in allow:
            try:
                self._networks.append(ip_network(entry, strict=False))
            except ValueError:
                self._hosts.add(entry.lower().rstrip("."))

    async def permitted(self, host: str) -> list[str]:
        """The host's addresses that may be called. It raises if there is none."""
        try:
            addresses = await self.lookup(host)
        except UnicodeError:
            raise PermanentError("bad_url", "url: the host is not a valid name") from None
        except OSError:
            raise RetryableError("network", f"the name {host} could not be resolved") from None
        if self._in_trial and not all(ip_address(text).is_loopback for text in addresses):
            raise PermanentError("trial", f"a trial calls only this machine, so {host} was not called")
        if host.lower().rstrip(".") in self._hosts:
            return addresses
        if permitted := [text for text in addresses if self._permits(ip_address(text))]:
            return permitted
        raise PermanentError("address_refused", f"{host} is not a public address: list it in http.allow to call it")

    def _permits(self, address: Address) -> bool:
        return is_public(address) or any(address in network for network in self._networks)

    async def check_literal(self, host: str) -> None:
        """aiohttp does not ask its resolver about a host that is written as an address."""
        if is_ip_address(host):
            await self.permitted(host)

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=socket.IPPROTO_TCP,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await self.permitted(host)
        ]

    async def close(self) -> None:
        pass
