"""The parts that WeCom's actions share, with WeCom's own limits on each."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from genjin import limits
from genjin.errors import InvalidInput
from genjin.model import Model

CUSTOMER_TEXT_BYTES = 4000
SHORT_TEXT_BYTES = 2048

AttachmentKind = Literal["image", "video", "file", "link", "miniprogram"]


def require_text(text: str, most_bytes: int) -> str:
    if not text.strip():
        raise InvalidInput("is empty")
    if (size := len(text.encode())) > most_bytes:
        raise InvalidInput(f"is {size} bytes, over WeCom's limit of {most_bytes} (a Chinese character takes 3)")
    return text


def text_within(most_bytes: int) -> AfterValidator:
    return AfterValidator(lambda text: require_text(text, most_bytes))


def characters_within(most: int) -> AfterValidator:
    def check(text: str) -> str:
        if len(text) > most:
            raise InvalidInput(f"is {len(text)} characters, over the limit of {most} that fit on a card")
        return text

    return AfterValidator(check)


def cut_to(most: int, text: str) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _present(value: object) -> object:
    if value is None or (isinstance(value, str) and not value.strip()):
        raise InvalidInput("is empty, so nothing is sent: WeCom would choose the recipients itself")
    return value


def _one_employee(name: str) -> str:
    # WeCom reads both forms as several people, and the name may have come from an event.
    if "|" in name or name.lower() == "@all":
        raise InvalidInput("names one employee: write a list for several")
    return name


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


# A field that may be left out is still an error when it is written and its value is empty.
NOT_BLANK = BeforeValidator(_present)
ONE_OR_MANY = BeforeValidator(_as_list)

Id = Annotated[str, Field(max_length=limits.ID_BYTES), AfterValidator(str.strip), NOT_BLANK]
OptionalId = Annotated[Id | None, NOT_BLANK]
EmployeeId = Annotated[Id, AfterValidator(_one_employee)]
WebAddress = Annotated[str, Field(pattern=r"^(?i:https?)://\S+$"), text_within(2048)]


class Media(Model):
    """A file, from one of three places."""

    url: WebAddress | None = None
    """Downloaded, and uploaded to WeCom when needed."""
    path: Annotated[str, Field(min_length=1)] | None = None
    """A file in the workspace's media folder."""
    media_id: Id | None = None
    """Something already uploaded. WeCom forgets it after three days."""
    name: Annotated[str, text_within(255)] | None = None
    """The file name that the customer sees."""

    @model_validator(mode="before")
    @classmethod
    def _read_short_form(cls, given: object) -> object:
        return {"url" if "://" in given else "path": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _from_one_place(self) -> Self:
        if [self.url, self.path, self.media_id].count(None) != 2:
            raise InvalidInput("give exactly one of url, path and mediaId")
        return self


class Link(Model):
    title: Annotated[str, text_within(128)]
    url: WebAddress
    desc: Annotated[str, text_within(512)] | None = None
    picurl: WebAddress | None = None
    """The address of its thumbnail. Customer service needs one."""


class MiniProgram(Model):
    title: Annotated[str, text_within(64)]
    appid: Id
    page: Annotated[str, text_within(1024)]
    """Such as `pages/index?id=7`. The `.html` that WeCom needs is added."""
    picture: Media

    @property
    def page_for_wecom(self) -> str:
        """Without `.html` at the end of the path, WeChat tells the customer that the page does not exist."""
        path, mark, query = self.page.strip().partition("?")
        return f"{path.removesuffix('.html')}.html{mark}{query}"


class Attachment(Model):
    image: Media | None = None
    video: Media | None = None
    file: Media | None = None
    link: Link | None = None
    miniprogram: MiniProgram | None = None

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise InvalidInput("an attachment is exactly one of image, video, file, link and miniprogram")
        return self

    @property
    def content(self) -> tuple[AttachmentKind, Media | Link | MiniProgram]:
        return next((kind, value) for kind, value in self if value is not None)  # type: ignore[return-value]
