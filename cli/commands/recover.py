"""Go on after Temporal's data was lost or moved, or MongoDB was restored from a copy.

It binds the database to the present namespace, writes back what Temporal's histories know and the copy does not, and
gives every live instance that has no workflow a new one. It says what it would do, and asks first.
"""

from dataclasses import asdict
from functools import partial
from typing import Annotated

import typer
from pydantic.alias_generators import to_camel

from cli.options import Json, Yes, confirm
from cli.output import counted, note, print_json, print_table, say
from cli.project import operator, run_with_services
from engine.operations.recover import Recovery, recover

_PROGRESS_EVERY = 2000


def command(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be done.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    def run(only_count: bool) -> Recovery:
        return run_with_services(partial(recover, by=operator(), dry_run=only_count, progress=_show_progress))

    result = run(dry_run or not yes)
    if result.dry_run and not dry_run and result.has_work:
        note("\n".join(_sentences(result)))
        confirm("Recover?", yes=False)
        result = run(False)
    if as_json:
        print_json({to_camel(name): value for name, value in asdict(result).items()})
    else:
        _print(result)
    if result.unreadable:
        raise typer.Exit(1)


def _show_progress(stage: str, done: int) -> None:
    if done % _PROGRESS_EVERY == 0:
        note(f"{stage}: {done:,}")


def _sentences(result: Recovery) -> list[str]:
    if not result.has_work:
        return [f"MongoDB and Temporal's namespace {result.namespace} are in step. There is nothing to recover."]
    were = "would be" if result.dry_run else "were"
    sentences = []
    if result.previous_namespace:
        now = "would belong" if result.dry_run else "now belongs"
        sentences.append(f"The database belonged to {result.previous_namespace}, and {now} to {result.namespace}.")
    if result.copy_from:
        sentences.append(f"MongoDB is a copy from about {result.copy_from}.")
    if result.copy_from or result.caught_up:
        sentences.append(f"Records that {were} brought up to date from Temporal: {result.caught_up}.")
    return [*sentences, f"Live instances that {were} relaunched from their saved state: {result.relaunched}."]


def _print(result: Recovery) -> None:
    say("\n".join(_sentences(result)))
    if result.sent_since_copy:
        say(f"\nDone since the copy, and not to be done again: {counted(len(result.sent_since_copy), 'action')}.")
        rows = [(s.at, s.instance, s.step, s.action, "yes" if s.certain else "perhaps") for s in result.sent_since_copy]
        print_table(("TIME", "INSTANCE", "STEP", "ACTION", "WENT OUT"), rows)
    if result.lost_jobs:
        say("\nThese jobs came after the copy and had not finished. Send their messages again:")
        say("\n".join(result.lost_jobs))
    if result.unreadable:
        say("\nThe histories of these workflows cannot be replayed, so they were left alone. See `genjin replay`:")
        say("\n".join(result.unreadable))
