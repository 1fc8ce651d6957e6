"""Structured logs: JSON lines, or a readable form on a terminal."""

import logging
import sys
import traceback

import structlog
from structlog.typing import EventDict, Processor
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

# httpx logs whole URLs at INFO, and WeCom's token is in the query. The AMQP client logs its URL when it reconnects.
_QUIET = {
    "httpx": logging.WARNING,
    "httpcore": logging.WARNING,
    "aiormq": logging.CRITICAL,
    "aio_pika": logging.CRITICAL,
}


def configure_logs(process: str) -> None:
    def name_process(logger: object, level: str, line: EventDict) -> EventDict:
        return {**line, "process": process}

    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        name_process,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _hide_what_an_action_raised,
        structlog.processors.format_exc_info,
    ]
    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*shared, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for name, level in _QUIET.items():
        logging.getLogger(name).setLevel(level)
    # Left to itself, the SDK's Rust core prints coloured text among the JSON.
    forwarded = LoggingConfig(LoggingConfig.default.filter, LogForwardingConfig(logging.getLogger("temporalio.core")))
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=forwarded)), error_if_already_set=False)


def _hide_what_an_action_raised(logger: object, level: str, line: EventDict) -> EventDict:
    """An action holds URLs and credentials, and libraries quote them in errors. Where it raised, and what, is kept."""
    if line.get("event") == "action.crashed" and isinstance(error := line.pop("exc_info", None), BaseException):
        frames = "".join(traceback.format_tb(error.__traceback__))
        line["exception"] = f"Traceback (most recent call last):\n{frames}{type(error).__qualname__}"
    return line
