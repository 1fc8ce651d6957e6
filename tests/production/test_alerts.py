"""The alert rules are valid, fire when they should and only then, read real metrics, and lead to the runbook."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
RULES_FILE = ROOT / "monitoring" / "alerts.yml"
RULES = {rule["alert"]: rule for group in YAML(typ="safe").load(RULES_FILE)["groups"] for rule in group["rules"]}

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")

POLLING, CONSUMING = 'genjin_ready{check="polling",instance="w"}', 'genjin_ready{check="queue",instance="b"}'
ADDED = 'genjin_dead_letters_added_total{kind="job"}'
LATENCY = 'genjin_job_latency_seconds_bucket{type="requestUrl",le="%s"}'

# In promtool's notation, `1x90` is 1 for 90 minutes, `0+5x90` rises by 5 a minute, and `stale` is a failed scrape.
HEALTHY = {
    POLLING: "1x90",
    CONSUMING: "1x90",
    'genjin_ready{check="polling",instance="starting"}': "0x90",
    'genjin_ready{check="queue",instance="starting"}': "0x90",
    'genjin_inbox_lag_seconds{lane="live"}': "1x90",
    'genjin_starts_lag_seconds{lane="live"}': "1x90",
    'genjin_inbox_lag_seconds{lane="bulk"}': "600x90",
    'genjin_starts_lag_seconds{lane="jobs"}': "600x90",
    LATENCY % "60.0": "0+97x90",
    LATENCY % "120.0": "0+100x90",
    LATENCY % "+Inf": "0+100x90",
    "genjin_dead_letters": "0x90",
    ADDED: "900+1x90",
    "genjin_unpublished_results": "0x90",
    "genjin_stuck_workflows": "0x90",
    "genjin_lost_workflows": "0x90",
    "genjin_unknown_sends": "4x90",
    'genjin_clock_skew_seconds{instance="w"}': "0.3x90",
    'genjin_settings_refused{instance="w"}': "0x90",
    'genjin_settings_restart_needed{instance="w"}': "0x90",
}
# What differs from a healthy deployment, and the alerts that are firing after 70 minutes, with their own labels.
CASES = [
    ({}, {}),
    ({POLLING: "1x60 stale"}, {"GenjinNoWorker": {}}),
    ({POLLING: "1x60 0x30"}, {"GenjinNoWorker": {}}),
    ({POLLING: "1x69 stale"}, {}),
    (
        {CONSUMING: "1x60 stale", 'genjin_ready{check="queue",instance="starting"}': "0 stale"},
        {"GenjinNoBridge": {"check": "queue"}},
    ),
    ({CONSUMING: "1x60 0x30"}, {"GenjinQueueNotConsumed": {}}),
    ({'genjin_inbox_lag_seconds{lane="live"}': "1x60 15x30"}, {"GenjinLiveLag": {}}),
    ({'genjin_starts_lag_seconds{lane="live"}': "1x60 15x30"}, {"GenjinLiveLag": {}}),
    ({'genjin_starts_lag_seconds{lane="live"}': "1x69 9000 1x20"}, {}),
    ({'genjin_inbox_lag_seconds{lane="bulk"}': "0+60x90"}, {"GenjinBacklog": {"lane": "bulk"}}),
    ({'genjin_starts_lag_seconds{lane="jobs"}': "0+60x90"}, {"GenjinBacklog": {"lane": "jobs"}}),
    ({LATENCY % "60.0": "0+90x90"}, {"GenjinJobsSlow": {"type": "requestUrl"}}),
    ({"genjin_dead_letters": "0x10 1x80"}, {"GenjinDeadLetters": {}}),
    ({ADDED: "0x65 0+30x25"}, {"GenjinManyDeadLetters": {"kind": "job"}}),
    ({"genjin_unpublished_results": "0x10 1x80"}, {"GenjinResultsNotPublished": {}}),
    ({"genjin_stuck_workflows": "0x60 1x30"}, {"GenjinStuckWorkflows": {}}),
    ({"genjin_lost_workflows": "0x60 1x30"}, {"GenjinLostWorkflows": {}}),
    ({"genjin_unknown_sends": "4x60 5x30"}, {"GenjinUnknownSends": {}}),
    ({"genjin_unknown_sends": "4x5 5x85"}, {}),
    ({'genjin_clock_skew_seconds{instance="w"}': "-3x90"}, {"GenjinClockSkew": {"instance": "w"}}),
    ({'genjin_settings_refused{instance="w"}': "0x60 1x30"}, {"GenjinSettingsRefused": {"instance": "w"}}),
    ({'genjin_settings_restart_needed{instance="w"}': "1x90"}, {"GenjinRestartNeeded": {"instance": "w"}}),
]


def promtool(*arguments):
    done = subprocess.run(["promtool", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def as_promtool_test(changed, firing):
    def expected(name):
        labels, written = firing[name], RULES[name]["annotations"]
        filled = {key: re.sub(r"{{ \$labels\.(\w+) }}", lambda m: labels[m[1]], text) for key, text in written.items()}
        return [{"exp_labels": RULES[name]["labels"] | labels, "exp_annotations": filled}]

    return {
        "name": str(changed),
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in (HEALTHY | changed).items()],
        "alert_rule_test": [
            {"eval_time": "70m", "alertname": name, "exp_alerts": expected(name) if name in firing else []}
            for name in RULES
        ],
    }


@needs_promtool
def test_the_rules_are_valid():
    promtool("check", "rules", RULES_FILE)


@needs_promtool
def test_each_alert_fires_for_its_trouble_and_for_no_other(tmp_path):
    assert {name for _, firing in CASES for name in firing} == RULES.keys()
    tests = {"rule_files": [str(RULES_FILE)], "tests": [as_promtool_test(*case) for case in CASES]}
    (tmp_path / "tests.yml").write_text(json.dumps(tests))
    promtool("test", "rules", tmp_path / "tests.yml")


@pytest.mark.parametrize("name", RULES)
def test_an_alert_links_to_a_step_of_the_runbook_that_names_it(name):
    page, anchor = RULES[name]["annotations"]["runbook_url"].split("#")
    sections = re.findall(r"^#+ ([^\n]+)\n(.*?)(?=^#+ |\Z)", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)
    assert f"`{name}`" in {title.lower().replace(" ", "-"): text for title, text in sections}[anchor]


async def test_every_metric_and_label_in_the_rules_is_one_that_a_process_serves(system, hook):
    await system.enqueue({"type": "requestUrl", "id": "measured", "data": {"url": hook.url}})
    await system.ended("default:requestUrl:measured")
    pages = [(await system.http.get(f"{url}/metrics")).text for url in (system.worker_url, system.bridge_url)]
    served = [sample for page in pages for family in text_string_to_metric_families(page) for sample in family.samples]
    for rule in RULES.values():
        selectors = re.findall(r'(genjin_\w+)(?:{(\w+)!?="(\w+)"})?', rule["expr"])
        grouped_by = {label for labels in re.findall(r"by \((.*?)\)", rule["expr"]) for label in labels.split(", ")}
        assert selectors
        for name, label, value in selectors:
            found = [sample.labels for sample in served if sample.name == name and grouped_by <= sample.labels.keys()]
            assert any(not label or labels.get(label) == value for labels in found), (name, label, value)
