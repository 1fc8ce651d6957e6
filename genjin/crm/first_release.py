"""The meaning of a job that release 0.1.0 stored, which was read by that release's rules and may still be waiting."""

from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from genjin.actions.http import METHODS_WITHOUT_BODY
from genjin.crm.keys import KEYS, UnknownKey
from genjin.crm.messages import Job
from genjin.crm.names import plain_spelling

_BOOLEAN = TypeAdapter(bool)


def as_first_release_read_it(job: Job) -> Job:
    """`job` was parsed with the assumed names, which were the only ones then."""
    arguments = dict(job.known_arguments)
    refused = [key for key in job.unknown_keys if _was_refused(key, job.type)]
    has_no_body = str(arguments.get("method") or "GET").strip().upper() in METHODS_WITHOUT_BODY
    # These failed the job then. Now they would be sent.
    raw_params = str(arguments.get("paramsRaw") or "").strip()
    for name, failed in (
        ("body", arguments.get("body") is not None),
        ("files", has_no_body and arguments.get("files")),
        ("paramsRaw", has_no_body and raw_params[:1] not in ("", "{")),
    ):
        if failed:
            refused.append(UnknownKey(job.type, "data.", name))
    # These had no effect then. Now they would be obeyed, or refused.
    arguments.pop("responseType", None)
    if has_no_body:
        arguments.pop("bodyType", None)
    if not _is_true(arguments.get("isFileResponse")):
        arguments.pop("expectType", None)
    return replace(job, known_arguments=arguments, unknown_keys=refused)


def _is_true(given: object) -> bool:
    """As the action reads it, which takes the text "false" to be false."""
    try:
        return _BOOLEAN.validate_python(given)
    except ValidationError:
        return False


def _was_refused(key: UnknownKey, kind: str) -> bool:
    """Most unknown keys were ignored. A near miss of a known key, such as `header`, failed the job."""
    known = {_singular(name) for name in KEYS[kind] if name != "responseType"}
    return key.table in ("links", "geo") or (key.table == kind and _singular(key.name) in known)


def _singular(name: str) -> str:
    return plain_spelling(name).removesuffix("s")
