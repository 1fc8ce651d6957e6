import jwt
import pytest

from adapters.api_tokens import ApiTokens, BadToken, Right, is_token_id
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
    key = jwt.Key.from_secret(derive_key(NEW, "api tokens"))
    assert tokens(NEW).verify(jwt.encode(claims, key)).subject == "erp"
    del claims[left_out]
    with pytest.raises(BadToken):
        tokens(NEW).verify(jwt.encode(claims, key))


def test_tokens_that_are_alike_have_ids_of_their_own_and_a_mistyped_id_is_noticed():
    alike = [tokens(NEW).mint(workspace=None, subject="ops", rights=Right, lifetime_ms=60_000) for _ in range(2)]
    first, second = (tokens(NEW).verify(token).token_id for token in alike)
    assert first != second and is_token_id(first)
    mistyped = [first[:n] + ("1" if first[n] == "0" else "0") + first[n + 1 :] for n in range(len(first))]
    assert not any(map(is_token_id, [*mistyped, first[:-1], ""]))
