"""What a workspace says about its customers: their aliases, and how they opt out."""

from typing import Annotated

from pydantic import AfterValidator

from adapters.section import Section
from genjin.customers.aliases import (
    DEFAULT_ALIASES,
    DEFAULT_PHONE_REGION,
    AliasRules,
    require_alias_name,
    require_phone_region,
)
from genjin.customers.opt_outs import DEFAULT_OPT_OUT_TAG, DEFAULT_OPT_OUT_WORDS, plain_word
from genjin.errors import InvalidInput


def _a_word(text: str) -> str:
    if not plain_word(text):
        raise InvalidInput("is empty, or has only spaces and punctuation")
    return text


_Word = Annotated[str, AfterValidator(_a_word)]


class CustomerSettings(Section):
    aliases: tuple[Annotated[str, AfterValidator(require_alias_name)], ...] = DEFAULT_ALIASES
    """The fields by which an event may name its customer, in place of `customerId`."""
    phone_region: Annotated[str, AfterValidator(require_phone_region)] = DEFAULT_PHONE_REGION
    opt_out_words: tuple[_Word, ...] = DEFAULT_OPT_OUT_WORDS
    opt_out_tag: _Word = DEFAULT_OPT_OUT_TAG

    @property
    def alias_rules(self) -> AliasRules:
        return AliasRules(self.aliases, self.phone_region)
