"""Employee login: where to send a browser, and who came back."""

from urllib.parse import urlencode

from adapters.wecom.api import Api
from adapters.wecom.settings import WeComSettings


def login_address(app: WeComSettings, *, back_to: str, state: str, inside_wecom: bool) -> str:
    """Inside WeCom's own browser nothing is asked. Any other browser shows a code to scan."""
    if inside_wecom:
        # WeCom matches this address by a pattern, so the parameters must keep this order.
        query = {"appid": app.corp_id, "redirect_uri": back_to, "response_type": "code", "scope": "snsapi_base"}
        host = (app.login_url or "https://open.weixin.qq.com").rstrip("/")
        rest = {"state": state, "agentid": app.agent_id}
        return f"{host}/connect/oauth2/authorize?{urlencode(query | rest)}#wechat_redirect"
    host = (app.login_url or "https://login.work.weixin.qq.com").rstrip("/")
    query = {"login_type": "CorpApp", "appid": app.corp_id, "agentid": str(app.agent_id), "redirect_uri": back_to}
    return f"{host}/wwlogin/sso/login?{urlencode(query | {'state': state})}"


async def employee_who_signed_in(api: Api, code: str) -> str | None:
    """None for anyone else. WeCom also identifies outsiders, and a linked company's members, as `CORP/NAME`."""
    employee = (await api.get("auth/getuserinfo", {"code": code})).get("userid")
    return employee if isinstance(employee, str) and employee and "/" not in employee else None
