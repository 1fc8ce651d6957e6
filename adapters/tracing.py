"""OpenTelemetry, from its standard `OTEL_*` variables. With no endpoint set, it costs nothing.

The trace's context is stored with the event and the instance's record, and sent with each queue message. So
one trace runs from a callback or a message to each outgoing call, however many days and processes lie between.
"""

import contextlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager

from opentelemetry import trace
from opentelemetry.trace import INVALID_SPAN, Span, SpanKind, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_PROPAGATOR = TraceContextTextMapPropagator()
_NO_SPAN = contextlib.nullcontext(INVALID_SPAN)

_tracer: Tracer | None = None


@contextlib.contextmanager
def exporting(process: str) -> Iterator[None]:
    global _tracer
    if not any(map(os.environ.get, _ENDPOINTS)):
        yield
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    # The detector reads both OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES.
    service = OTELResourceDetector().detect().attributes.get(SERVICE_NAME) or f"genjin-{process}"
    # This is not made the global provider: a library that traces by itself would record URLs with secrets in them.
    provider = TracerProvider(resource=Resource.create({SERVICE_NAME: service}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    _tracer = provider.get_tracer("genjin")
    try:
        yield
    finally:
        _tracer = None
        provider.shutdown()


def is_on() -> bool:
    return _tracer is not None


def span(name: str, kind: SpanKind, parent: str | None = None, **attributes: str | int) -> AbstractContextManager[Span]:
    """`parent` is a stored `traceparent`. Exceptions are not recorded, since their text may hold a secret."""
    if _tracer is None:
        return _NO_SPAN
    return _tracer.start_as_current_span(
        name,
        context=_PROPAGATOR.extract({"traceparent": parent}) if parent else None,
        kind=kind,
        attributes={f"genjin.{field}": value for field, value in attributes.items()},
        record_exception=False,
        set_status_on_exception=False,
    )


def mark_failed(failed: Span, code: str) -> None:
    failed.set_status(trace.StatusCode.ERROR, code)


def context_to_store() -> dict[str, str]:
    """`{"traceparent": ...}` for the present span, or nothing."""
    carrier: dict[str, str] = {}
    if _tracer is not None:
        _PROPAGATOR.inject(carrier)
    return {"traceparent": carrier["traceparent"]} if carrier else {}
