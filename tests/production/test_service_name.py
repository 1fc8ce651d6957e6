"""The name under which a process exports its spans."""

import os
import subprocess
import sys

import pytest

# The span is never ended, so nothing is sent to the endpoint.
CHILD = """
from opentelemetry.trace import SpanKind
from adapters import tracing
with tracing.exporting("worker"):
    open_span = tracing.span("test", SpanKind.INTERNAL)
    print(open_span.__enter__().resource.attributes["service.name"])
"""


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"OTEL_RESOURCE_ATTRIBUTES": "team=crm"}, "genjin-worker"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "team=crm, service.name=shop%20flows"}, "shop flows"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "service.name=second", "OTEL_SERVICE_NAME": "first"}, "first"),
    ],
)
def test_a_name_from_either_standard_variable_replaces_the_default(variables, name):
    env = os.environ | variables | {"OTEL_EXPORTER_OTLP_ENDPOINT": "unused", "OTEL_TRACES_SAMPLER": "always_on"}
    printed = subprocess.run([sys.executable, "-c", CHILD], env=env, capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == name
