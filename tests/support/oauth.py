"""A stand-in for Google's token endpoint, and an API behind it. It verifies each assertion as Google documents."""

import functools
import time
import uuid

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from starlette.responses import JSONResponse

EMAIL = "bot@project.iam.example"
SCOPES = {"https://www.googleapis.com/auth/dialogflow", "https://www.googleapis.com/auth/spreadsheets"}


@functools.cache
def private_key(name):
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class OAuthServer:
    """Serves `/token` and `/api` on a target from `tests.support.targets`."""

    def __init__(self, target):
        self.token_uri = f"{target.url}/token"
        self.api_url = f"{target.url}/api"
        self.lifetime = 3600
        self.granted = []
        """The claims of each assertion that got a token."""
        self._live = {}
        target.answer("/token", self.grant)
        target.answer("/api", self._serve)

    def key_file(self, key="registered"):
        pem = private_key(key).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return {
            "type": "service_account",
            "project_id": "project",
            "private_key_id": "key-1",
            "private_key": pem.decode(),
            "client_email": EMAIL,
            "token_uri": self.token_uri,
        }

    def revoke_all(self):
        self._live.clear()

    def grant(self, call):
        if call.method != "POST" or call.form.get("grant_type") != "urn:ietf:params:oauth:grant-type:jwt-bearer":
            return _refusal("unsupported_grant_type")
        try:
            claims = jwt.decode(
                call.form.get("assertion", ""),
                jwt.Key.load(private_key("registered").public_key(), "RS256"),
                audience=self.token_uri,
                issuer=EMAIL,
                options={"require": ["iss", "aud", "iat", "exp", "scope"]},
            )
        except jwt.InvalidTokenError:
            return _refusal("invalid_grant")
        if claims["exp"] - claims["iat"] > 3600:
            return _refusal("invalid_grant")
        if not set(claims["scope"].split(" ")) <= SCOPES:
            return _refusal("invalid_scope")
        token = f"ya29.{uuid.uuid4().hex}"
        self._live[token] = (claims["scope"], time.time() + self.lifetime)
        self.granted.append(claims)
        return {"access_token": token, "expires_in": self.lifetime, "token_type": "Bearer"}

    def _serve(self, call):
        scope, expires = self._live.get(call.headers.get("authorization", "").removeprefix("Bearer "), ("", 0))
        return {"scope": scope} if time.time() < expires else 401


def _refusal(code):
    return JSONResponse({"error": code}, 400)
