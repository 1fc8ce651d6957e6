"""A shop's ordinary day, played without a word, so that each page of the console has something to show."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from adapters.amqp.publisher import Publisher
from adapters.background import for_each
from adapters.mongo.filters import InstanceFilter, MessageFilter
from cli.demo.stage import ACTOR, Stage, StoryFailed, wait_for
from engine.operations.customers import set_customer
from engine.operations.sync import sync_customers
from engine.operations.versions import publish
from engine.reports.instances import list_instances
from engine.reports.messages import list_messages
from genjin.crm.messages import DEFAULT_WORKSPACE, Outgoing
from genjin.jsondata import digest, to_bytes

_WIN_BACK = "win-back"
_EMPLOYEES = {"li": "李娜", "liuyang": "刘洋", "chenjing": "陈静", "zhanglei": "张磊"}
_NEVER_TAPS = "zhanglei"
_FAMILY_NAMES = "王李张刘陈杨黄赵吴周徐孙马朱胡郭何"
_GIVEN_NAMES = ("雨桐", "建国", "欣怡", "浩然", "秀英", "子涵", "志强", "思琪", "晓东", "佳慧", "文博")
_SIZE = 60


@dataclass(frozen=True)
class _Customer:
    number: int

    @property
    def id(self) -> str:
        return f"wm{digest(self.number, length=12)}"

    @property
    def name(self) -> str:
        return _FAMILY_NAMES[self.number % len(_FAMILY_NAMES)] + _GIVEN_NAMES[self.number % len(_GIVEN_NAMES)]

    @property
    def employee(self) -> str:
        return ("li", "liuyang", "chenjing", "li", "liuyang", "chenjing", _NEVER_TAPS)[self.number % 7]

    @property
    def pair(self) -> dict[str, str]:
        return {"employee": self.employee, "customer": self.id}


async def play_crowd(stage: Stage) -> None:
    """The sandbox must not send tasks by itself meanwhile."""
    crowd = [_Customer(number) for number in range(_SIZE)]
    for employee, name in _EMPLOYEES.items():
        await stage.wecom("add_employee", employee=employee, name=name)
    tags = [await stage.wecom("add_tag", name=name) for name in ("VIP", "母婴", "护肤", "门店客户")]
    await for_each(crowd, lambda customer: _arrive(stage, customer, tags), at_once=4)
    # Some on the list never added the employee, as happens with real lists.
    strangers = [_Customer(number) for number in range(_SIZE, _SIZE + 2)]
    await stage.enrol(_WIN_BACK, [(each.employee, each.id) for each in crowd + strangers])
    # These customers are only scenery, so on a very slow machine the demo goes on without waiting for them.
    with suppress(StoryFailed):
        await wait_for("the employees to send their tasks", lambda: _tap_until_done(stage))
    await asyncio.gather(*(_respond(stage, customer) for customer in crowd))
    await sync_customers(stage.services, DEFAULT_WORKSPACE)
    await _reword(stage)
    await _leave_dead_letters(stage)


async def _arrive(stage: Stage, customer: _Customer, tags: list[str]) -> None:
    number = customer.number
    await stage.callback("add_customer", **customer.pair, name=customer.name, state=("门店", "公众号")[number % 2])
    await stage.callback("edit_customer", **customer.pair, tags=tags[number % 5 : number % 5 + 1 + number % 2])
    aliases, attributes = {"phone": f"1380013{number:04}"}, {"city": ("上海", "杭州", "成都")[number % 3]}
    await set_customer(stage.services, DEFAULT_WORKSPACE, customer.id, aliases=aliases, attributes=attributes)
    if number % 3 == 0:
        await stage.callback("first_reply", **customer.pair)


async def _tap_until_done(stage: Stage) -> bool:
    for employee in _EMPLOYEES.keys() - {_NEVER_TAPS}:
        await stage.wecom("tap", employee=employee)
    services, workspace = stage.services, DEFAULT_WORKSPACE
    entered = await list_instances(services, workspace, InstanceFilter(flow=_WIN_BACK))
    waiting = await list_messages(services, workspace, MessageFilter(status="waiting"), limit=4 * _SIZE)
    have_moved_on = [each.status != "running" or each.step == "等待下单" for each in entered.items]
    is_left_to_tap = any(each.employee_id in _EMPLOYEES.keys() - {_NEVER_TAPS} for each in waiting.items)
    return len(have_moved_on) >= _SIZE and all(have_moved_on) and not is_left_to_tap


async def _respond(stage: Stage, customer: _Customer) -> None:
    if customer.number % 4 == 1:
        await stage.post_event("order.paid", {"customerId": customer.id, "amount": 99 + 30 * (customer.number % 9)})
    elif customer.number % 20 == 2:
        await stage.callback("remove_customer", **customer.pair)
    elif customer.number % 30 == 4:
        await stage.post_event("customer.optedOut", {"customerId": customer.id})


async def _reword(stage: Stage) -> None:
    file = Path("flows", f"{_WIN_BACK}.yaml")
    text = (await asyncio.to_thread(file.read_text, "utf-8")).replace("优惠明天到期", "优惠今晚 24 点到期")
    await asyncio.to_thread(file.write_text, text, "utf-8")
    await publish(stage.services, DEFAULT_WORKSPACE, {str(file): text}, by=ACTOR)


async def _leave_dead_letters(stage: Stage) -> None:
    """A message with a misspelt type, and a call to an address that does not exist."""
    for job, kind in (("order-1002", "requestUri"), ("order-1003", "requestUrl")):
        body = to_bytes({"type": kind, "id": job, "data": {"url": f"{stage.sandbox_url}/orders"}})
        await stage.services.get(Publisher).publish(Outgoing(queue=stage.services.settings.queue, id=job, body=body))
