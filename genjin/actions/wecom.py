"""The arguments of WeCom's actions."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from genjin.actions.contract import Contract
from genjin.actions.wecom_fields import (
    CUSTOMER_TEXT_BYTES,
    NOT_BLANK,
    ONE_OR_MANY,
    SHORT_TEXT_BYTES,
    Attachment,
    EmployeeId,
    Id,
    OptionalId,
    characters_within,
    cut_to,
    text_within,
)
from genjin.errors import InvalidInput
from genjin.jsondata import JsonObject
from genjin.model import Model

Route = Literal["task", "kf", "gateway"]

_ROUTE_OF_SOURCE: dict[str, Route] = {"kf": "kf", "gateway": "gateway"}
_CARD_TITLE, _CARD_TEXT, _CARD_BUTTON = 36, 160, 10


def default_route(trigger_source: str, *, to_group: bool) -> Route:
    route = _ROUTE_OF_SOURCE.get(trigger_source, "task")
    # A customer-service account is in no group.
    return "task" if to_group and route == "kf" else route


def outstanding_route(arguments: JsonObject, trigger_source: str) -> bool:
    """Whether this `sendText` becomes a mass-send task, which waits for the employee."""
    return (arguments.get("via") or default_route(trigger_source, to_group="groupId" in arguments)) == "task"


class _CustomerMessage(Model):
    text: Annotated[str, text_within(CUSTOMER_TEXT_BYTES)] = ""
    attachments: Annotated[list[Attachment], Field(max_length=9)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.text and not self.attachments:
            raise InvalidInput("give text, attachments or both")
        return self


class SendWelcome(_CustomerMessage):
    """It goes to whoever the trigger's welcome code belongs to."""


class SendText(_CustomerMessage):
    via: Route | None = None
    """Default: the way the trigger came, else `task`."""
    employee_id: OptionalId = None
    customer_id: OptionalId = None
    group_id: OptionalId = None
    """A customer group, to send to instead of the customer."""
    open_kf_id: OptionalId = None
    """The customer-service account, for `via: kf`. Default: the trigger's."""
    transactional: bool = False
    """Ignore the send window and the message cap."""

    @property
    def recipient(self) -> str:
        return self.group_id or self.customer_id or ""

    def route(self, trigger_source: str) -> Route:
        return self.via or default_route(trigger_source, to_group=self.group_id is not None)

    def objection(self, route: Route) -> str | None:
        """Why this message cannot go by that route."""
        if route == "kf" and self.group_id:
            return "a customer-service account cannot write to a group: use via: task"
        if route == "kf" and (size := len(self.text.encode())) > SHORT_TEXT_BYTES:
            return f"the text is {size} bytes, over WeCom's limit of {SHORT_TEXT_BYTES} for customer service"
        if route == "kf" and len(self.attachments) + bool(self.text) > 5:
            return "customer service allows 5 messages in a row, and the text and each attachment are one each"
        if route == "kf" and any(attachment.link and not attachment.link.picurl for attachment in self.attachments):
            return "through customer service a link needs a thumbnail: add picurl, or put the address in the text"
        if route == "gateway" and self.attachments:
            return "the gateway sends text only"
        return None

    @model_validator(mode="after")
    def _fits_its_route(self) -> Self:
        if self.via and (objection := self.objection(self.via)):
            raise InvalidInput(objection)
        return self

    @model_validator(mode="after")
    def _has_a_recipient(self) -> Self:
        if not self.customer_id and not self.group_id:
            raise InvalidInput(
                "customerId is missing: give it, or use a trigger that carries it. groupId is never taken from the "
                'trigger: to write to its group, give groupId: "${{ trigger.groupId }}"'
            )
        return self


class _ToEmployee(Model):
    employee_id: Annotated[EmployeeId | None, NOT_BLANK] = None

    @model_validator(mode="after")
    def _has_a_recipient(self) -> Self:
        if not self.model_fields_set & {"to", "employee_id"}:
            raise InvalidInput("employeeId is missing: give `to`, or use a trigger that carries employeeId")
        return self


class NotifyEmployee(_ToEmployee):
    text: Annotated[str, text_within(SHORT_TEXT_BYTES)]
    to: Annotated[list[EmployeeId], Field(min_length=1, max_length=1000), ONE_OR_MANY] = Field(default_factory=list)
    """One employee or a list. Default: the trigger's."""

    @property
    def recipients(self) -> list[str]:
        return list({name.lower(): name for name in self.to or [self.employee_id or ""]}.values())


@dataclass(frozen=True, slots=True)
class Card:
    title: str
    text: str
    labels: dict[str, str]
    """The text on each option's button."""


_CardWords = Annotated[str, text_within(SHORT_TEXT_BYTES)]
_Option = Annotated[str, text_within(1024)]


class Question(_ToEmployee):
    """The arguments of `askApproval` when it runs. Inserted values may have made them too long for a card."""

    title: _CardWords
    text: _CardWords = ""
    options: Annotated[list[_Option], Field(min_length=1, max_length=6)]
    to: Annotated[EmployeeId | None, NOT_BLANK] = None
    """The one employee who can answer. Default: the trigger's."""

    @property
    def asked(self) -> str:
        return self.to or self.employee_id or ""

    @property
    def card(self) -> Card:
        """Cut to fit. A title that is cut is repeated in full under itself, where there is room for it."""
        with_title = f"{self.title}\n{self.text}".strip()
        text = with_title if len(self.title) > _CARD_TITLE and len(with_title) <= _CARD_TEXT else self.text
        labels = {option: cut_to(_CARD_BUTTON, option) for option in self.options}
        if len(set(labels.values())) < len(labels):
            labels = {option: cut_to(_CARD_BUTTON, f"{n}. {option}") for n, option in enumerate(self.options, 1)}
        return Card(cut_to(_CARD_TITLE, self.title), cut_to(_CARD_TEXT, text), labels)

    @model_validator(mode="after")
    def _options_differ(self) -> Self:
        if len(set(self.options)) < len(self.options):
            raise InvalidInput("two options are the same")
        return self


class AskApproval(Question):
    """A card with a button for each option."""

    title: Annotated[_CardWords, characters_within(_CARD_TITLE)]
    """Up to 36 characters."""
    text: Annotated[_CardWords, characters_within(_CARD_TEXT)] = ""
    """Shown under the title. Up to 160 characters."""
    options: Annotated[list[Annotated[_Option, characters_within(_CARD_BUTTON)]], Field(min_length=1, max_length=6)]
    """Up to 10 characters each."""


class _QuestionContract(Contract[Question]):
    """`check` refuses what cannot fit on a card. A flow that is already published is not failed for it."""

    def read(self, given: JsonObject, trigger: JsonObject) -> Question:
        return Contract(name=self.name, arguments=Question).read(given, trigger)


class NotifyRobot(Model):
    text: Annotated[str, text_within(SHORT_TEXT_BYTES)]
    robot: Id = "default"
    """A name from the workspace's `robots` table."""


class _Contact(Model):
    employee_id: Id
    customer_id: Id


class Tag(_Contact):
    add: Annotated[list[Id], ONE_OR_MANY] = Field(default_factory=list)
    """Tags of the company's library, each by name, `group/name` or id."""
    remove: Annotated[list[Id], ONE_OR_MANY] = Field(default_factory=list)

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.add and not self.remove:
            raise InvalidInput("give a tag in add or remove")
        if both := set(self.add) & set(self.remove):
            raise InvalidInput(f"{min(both)!r} is in both add and remove")
        return self


class Remark(_Contact):
    remark: Annotated[str, Field(min_length=1, max_length=20)] = ""
    """The name that the employee sees."""
    description: Annotated[str, Field(min_length=1, max_length=150)] = ""
    company: Annotated[str, Field(min_length=1, max_length=20)] = ""
    """WeCom keeps it only for a WeChat user. A WeCom user has a company of their own."""
    mobiles: Annotated[list[Id], ONE_OR_MANY] = Field(default_factory=list)
    """Replaces the list; `[]` clears it."""

    @property
    def changes(self) -> JsonObject:
        return self.model_dump(exclude_unset=True, exclude={"employee_id", "customer_id"})

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.changes:
            raise InvalidInput("give at least one of remark, description, company and mobiles")
        return self


class GetCustomer(Model):
    customer_id: Id
    employee_id: OptionalId = None
    """Whose remark and tags to read."""


class TransferCustomer(_Contact):
    to: Id
    """The employee who takes over."""
    text: Annotated[str, Field(min_length=1, max_length=200)] = ""
    """What the customer is told, in place of WeCom's own notice."""


class HandOver(Model):
    customer_id: Id
    to: Annotated[EmployeeId | None, NOT_BLANK] = None
    """One of the account's agents. Default: the queue, from which any of them can take it."""
    open_kf_id: OptionalId = None
    """The customer-service account. Default: the trigger's."""


SEND_WELCOME = Contract(name="sendWelcome", arguments=SendWelcome, customer_message=True, welcome=True)
SEND_TEXT = Contract(name="sendText", arguments=SendText, confirmable=True, customer_message=True)
NOTIFY_EMPLOYEE = Contract(name="notifyEmployee", arguments=NotifyEmployee)
NOTIFY_ROBOT = Contract(name="notifyRobot", arguments=NotifyRobot)
ASK_APPROVAL = _QuestionContract(name="askApproval", arguments=AskApproval, confirmable=True, question=True)
TAG = Contract(name="tag", arguments=Tag, confirmable=True)
REMARK = Contract(name="remark", arguments=Remark, confirmable=True)
GET_CUSTOMER = Contract(name="getCustomer", arguments=GetCustomer)
TRANSFER_CUSTOMER = Contract(name="transferCustomer", arguments=TransferCustomer, confirmable=True)
HAND_OVER = Contract(name="handOver", arguments=HandOver)
