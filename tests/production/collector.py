"""An OTLP receiver on loopback."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Collector:
    def __init__(self, receiver):
        self.url, self._receiver = receiver.url, receiver
        receiver.answer("/v1/traces", 200)

    @property
    def raw(self):
        return b"".join(call.body for call in self._receiver.at("/v1/traces"))

    def spans(self):
        """Each with the name of the service that sent it."""
        # Protobuf messages laid end to end read as one.
        for batch in ExportTraceServiceRequest.FromString(self.raw).resource_spans:
            service = _attributes(batch.resource)["service.name"]
            yield from ((service, span) for scope in batch.scope_spans for span in scope.spans)

    def about(self, instance):
        return [span for _, span in self.spans() if _attributes(span).get("genjin.instance") == instance]

    def trace_of(self, instance):
        """The spans of every trace that mentions the instance, in order of start."""
        traces = {span.trace_id for span in self.about(instance)}
        found = [(service, span) for service, span in self.spans() if span.trace_id in traces]
        return sorted(found, key=lambda pair: pair[1].start_time_unix_nano)


def _attributes(holder):
    return {item.key: item.value.string_value for item in holder.attributes}
