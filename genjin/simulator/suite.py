"""Reads a test file with the flows that it names, and plays each test."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from genjin import limits
from genjin.check import load_flows
from genjin.check.loading import read_document
from genjin.durations import parse_duration
from genjin.errors import Conflict, InvalidInput
from genjin.language.definition import Flow
from genjin.language.problems import InvalidFile, Place, Problem, suggest
from genjin.language.validation import Finding
from genjin.language.yamlfile import Document, read_model
from genjin.simulator.observer import Record
from genjin.simulator.runner import Endless, Runner
from genjin.simulator.testfile import FlowTest, Happening, Results, ResultsFile, TestFile
from genjin.simulator.world import EVERY_FLOW, World
from genjin.steps.action import ActionStep

Reader = Callable[[str], str]
"""Gives a file's text by its path, or raises OSError."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """A test, with the flows that it publishes."""

    test: FlowTest
    file: str
    line: int
    flows: list[Flow]
    published: dict[int, Flow] = field(default_factory=dict)
    """Later versions, each by the index of the item of `events` that publishes it."""

    def play(self, *, packed: bool = False) -> Record:
        test, start, record = self.test, self.test.starts_at, Record()
        customers, settings = test.empty_records(), test.workspace
        for customer in test.customers:
            customer.put_into(customers, start)
        world = World(zone=settings.timezone, cap=settings.message_cap, results=test.results, customers=customers)
        runner = Runner(start=start, world=world, observer=record, packed=packed)
        try:
            for flow in self.flows:
                runner.publish(flow)
            for index, item in _in_order(test.events):
                runner.run_to(start + parse_duration(item.at))
                if item.type:
                    runner.send(item.event(start, f"event-{index + 1}"))
                elif item.outage:
                    runner.go_down(parse_duration(item.outage))
                elif item.pause:
                    runner.pause(item.pause)
                elif item.resume:
                    runner.resume(item.resume)
                else:
                    runner.publish(self.published[index])
            runner.run_through(start + parse_duration(test.run_for))
        except Endless as error:
            raise InvalidFile([Problem(self.file, self.line, str(error), "end the loop, or shorten runFor")]) from None
        except Conflict as error:
            raise InvalidFile([Problem(self.file, self.line, str(error))]) from None
        return record


def read_cases(file: str, read: Reader, *, need_expectations: bool = True) -> list[Case]:
    """Raises `InvalidFile` with every problem of the test file, or of a flow that it names."""
    written, document = read_model(read(file), TestFile, file=file, limit=limits.REQUEST_BYTES)
    named = [(("flows", index), name) for index, name in enumerate(written.flows)]
    flows = _load(_texts(document, named, read), {})
    cases, problems = [], []
    for number, test in enumerate(written.tests):
        place: Place = ("tests", number)
        case = Case(test=test, file=file, line=document.line_of(place), flows=flows)
        live = {flow.name: flow for flow in flows}
        for index, item in _in_order(test.events):
            if item.publish is not None:
                [flow] = _load(_texts(document, [((*place, "events", index), item.publish)], read), live)
                case.published[index] = live[flow.name] = flow
        problems += [document.problem((*place, *at), message, fix) for at, message, fix in _mistakes(case)]
        if need_expectations and not test.expect.model_fields_set:
            fix = "add expect, with actions, tasks, withdrawn, notStarted or instances"
            problems.append(document.problem(place, "this test expects nothing, so it cannot fail", fix))
        cases.append(case)
    if problems:
        raise InvalidFile(problems)
    return cases


def read_results(file: str, text: str, flows: Sequence[Flow]) -> Results:
    """Read a file that has only a test's `results`."""
    written, document = read_model(text, ResultsFile, file=file)
    if problems := [document.problem(*finding) for finding in _unknown_steps(written.results, flows)]:
        raise InvalidFile(problems)
    return written.results


def _in_order(events: Sequence[Happening]) -> list[tuple[int, Happening]]:
    return sorted(enumerate(events), key=lambda numbered: parse_duration(numbered[1].at))


def _texts(document: Document, named: Sequence[tuple[Place, str]], read: Reader) -> list[tuple[str, str]]:
    texts, problems = [], []
    for place, name in named:
        path = str(PurePath(document.file).parent / name.replace("\\", "/"))
        try:
            texts.append((path, read(path)))
        except OSError as error:
            message = f"{path} cannot be read ({error.strerror})"
            problems.append(document.problem(place, message, "write its path from this file's folder"))
    if problems:
        raise InvalidFile(problems)
    return texts


def _load(texts: Sequence[tuple[str, str]], live: Mapping[str, Flow]) -> list[Flow]:
    """Files are read together, since they may call each other, but a second version of a flow comes after them."""
    batches: list[dict[str, tuple[str, str]]] = [{}]
    for path, text in texts:
        name = str(read_document(text, file=path).value["flow"])
        if name in batches[-1]:
            batches.append({})
        batches[-1][name] = path, text
    flows: list[Flow] = []
    for batch in batches:
        others = {**live, **{flow.name: flow for flow in flows}}
        flows += [loaded.flow for loaded in load_flows(dict(batch.values()), others=others)]
    return flows


def _unknown_steps(results: Results, flows: Sequence[Flow]) -> Iterator[Finding]:
    steps = [(flow.name, step) for flow in flows for step in flow.by_id.values()]
    actions = [(name, step.id) for name, step in steps if isinstance(step, ActionStep)]
    for name in results:
        if not any(name in (step, f"{flow}/{step}") for flow, step in actions):
            exists = any(step.id == name for _, step in steps)
            message = f"{name} is not an action, so it has no results" if exists else f"there is no step {name}"
            yield ("results", name), message, suggest(name, dict.fromkeys(step for _, step in actions))


def _impossible_customers(test: FlowTest) -> Iterator[Finding]:
    customers, seen = test.empty_records(), set()
    for index, customer in enumerate(test.customers):
        if customer.customer_id in seen:
            yield ("customers", index), f"{customer.customer_id} is listed twice", "give each customer one item"
        seen.add(customer.customer_id)
        try:
            customer.put_into(customers, test.starts_at)
        except (InvalidInput, Conflict) as error:
            yield ("customers", index), str(error), None


def _mistakes(case: Case) -> Iterator[Finding]:
    test, flows = case.test, [*case.flows, *case.published.values()]
    yield from _unknown_steps(test.results, flows)
    yield from _impossible_customers(test)
    if not test.events and not any(flow.schedule for flow in flows):
        yield ("events",), "the test has no events, and no flow has a schedule, so nothing happens", "add an event"
    names = list(dict.fromkeys([*(flow.name for flow in flows), EVERY_FLOW]))
    for index, item in enumerate(test.events):
        if parse_duration(item.at) > parse_duration(test.run_for):
            yield ("events", index), f"{item.at} is after the test's end at {test.run_for}", "write a longer runFor"
        for flow_name in (item.pause, item.resume, item.enroll):
            if flow_name is not None and flow_name not in names:
                yield ("events", index), f"there is no flow {flow_name}", suggest(flow_name, names)
