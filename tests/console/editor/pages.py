"""Reads the editor's form from a page as a browser would send it, and posts it."""

from html.parser import HTMLParser
from urllib.parse import quote


class _DraftForm(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.values, self._is_inside, self._open, self._in_template = {}, False, None, False
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self._is_inside |= given.get("id") == "draft"
        self._in_template |= tag == "template"
        if not self._is_inside or self._in_template:
            return
        if tag == "option" and self._open is not None and (self._open[-1] is None or "selected" in given):
            self._open[-1] = given["value"]
        if tag in ("select", "textarea") and "name" in given:
            self._open = self.values.setdefault(given["name"], [])
            self._open.append(None if tag == "select" else "")
        if tag == "input" and (given.get("type") not in ("checkbox", "radio") or "checked" in given):
            self.values.setdefault(given["name"], []).append(given.get("value", "").replace("\n", ""))

    def handle_data(self, data):
        if self._open is not None and self.lasttag == "textarea":
            self._open[-1] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self._is_inside &= tag != "form"
        self._in_template &= tag != "template"
        if tag in ("select", "textarea"):
            self._open = None


def form_of(page):
    return _DraftForm(page).values


class Editing:
    """One flow's draft, through a signed-in client."""

    def __init__(self, client, flow):
        self.client, self.path = client, f"/editor/{quote(flow)}"

    async def page(self, part=""):
        answer = await self.client.get(self.path, params={"part": part})
        assert answer.status_code == 200, answer.text
        return answer.text

    async def form(self, part=""):
        return form_of(await self.page(part))

    async def post(self, form, status=200):
        answer = await self.client.post(self.path, data=form, headers={"Accept": "application/json"})
        assert answer.status_code == status, answer.text
        return answer.json()

    async def change(self, part, status=200, **values):
        return await self.post(await self.form(part) | values, status)

    async def text(self):
        return (await self.form("yaml"))["text"][0].replace("\r\n", "\n")

    async def publish(self, **values):
        revision = (await self.form())["revision"]
        return await self.client.post(f"{self.path}/publish", data={"revision": revision, **values})
