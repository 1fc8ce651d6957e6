import jwt
import pytest

from adapters.api_tokens import ApiTokens, BadToken, Right
from adapters.sealing import derive_key
from adapters.services import Services
from adapters.settings import Settings

OLD, NEW = "the key that was replaced", "the key that replaced it"


def tokens(key, *previous):
    return Services(Settings(secret_key=key, previous_secret_keys=previous)).get(ApiTokens)


def test_a_token_lasts_through_a_rotation_until_its_key_is_dropped():
    token = tokens(OLD).mint(workspace="shop", subject="erp", rights=[Right.READ], lifetime_ms=60_000)
    caller = tokens(NEW, OLD).verify(token)
    assert (caller.workspace, caller.actor, caller.rights) == ("shop", "api:erp", {Right.READ})
    with pytest.raises(BadToken, match="not signed with"):
        tokens(NEW).verify(token)


@pytest.mark.parametrize("left_out", ["exp", "sub", "workspace", "rights", "aud"])
def test_a_well_signed_token_still_needs_every_claim(left_out):
    claims = {"aud": "genjin-api", "sub": "erp", "workspace": "shop", "rights": ["read"], "exp": 2**32}
    key = derive_key(NEW, "api tokens")
    assert tokens(NEW).verify(jwt.encode(claims, key)).subject == "erp"
    del claims[left_out]
    with pytest.raises(BadToken):
        tokens(NEW).verify(jwt.encode(claims, key))
