"""A workspace's WeCom app."""

from pydantic import SecretStr

from adapters.section import Section


class WeComSettings(Section):
    corp_id: str
    agent_id: int
    secret: SecretStr
    token: SecretStr
    aes_key: SecretStr
    base_url: str = "https://qyapi.weixin.qq.com"


class WeComWorkspace(Section):
    """WeCom's part of `[workspaces.NAME]`."""

    wecom: WeComSettings | None = None
