import pytest

from adapters.wecom.diagnosis import probes
from adapters.wecom.errcodes import NeedsAdmin
from tests.wecom.play import services_with


async def probe(system, sandbox, name, **settings):
    async with services_with(system, sandbox.settings(sandbox.url) | settings) as services:
        return await probes(services, "other")[name]()


async def test_a_customer_service_account_must_be_the_apps_to_use_and_have_agents(system, desk):
    async def check(account, **settings):
        return await probe(system, desk, "customer service", kf_accounts=[account], **settings)

    desk.add_kf_account("wk-usable")
    desk.add_kf_account("wk-unmanaged", managed=False)
    desk.add_kf_account("wk-nobody", agents=[])
    desk.add_kf_account("wk-hidden", agents=["hidden"])
    await desk.hide_employee("hidden", times=0)
    assert await check("wk-usable") == "accounts found: 1"
    causes = {"wk-typo": "not list", "wk-unmanaged": "not manage", "wk-nobody": "no agents", "wk-hidden": "visible"}
    for account, cause in causes.items():
        with pytest.raises(NeedsAdmin, match=cause):
            await check(account)
    assert await check("wk-nobody", hand_over_after=False) == "accounts found: 1"


async def test_acquisition_links_must_be_the_apps_own(system, desk):
    assert await probe(system, desk, "acquisition links", acquisition_links=True) == "links that this app made: 1"
    await desk.delete_link("sandbox-link")
    with pytest.raises(NeedsAdmin, match="genjin links create"):
        await probe(system, desk, "acquisition links", acquisition_links=True)
