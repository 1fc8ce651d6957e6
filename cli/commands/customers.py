"""Find, show, import, export or erase customers' records."""

import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from adapters.services import Services
from cli.filters import not_blank, text_option
from cli.listing import Limit, print_listing
from cli.lists import Encoding, read_list
from cli.options import DEFAULT_WORKSPACE, Json, Workspace, confirm
from cli.output import counted, note, one_line, print_fields, print_json, print_table, say
from cli.progress import progress_bars
from cli.project import operator, run_with_services
from engine.operations.customers import Imported, import_customers
from engine.reports.customers import CustomerSearch, ShownCustomer, export_customers, list_customers, show_customer
from engine.results import to_the_second

command = typer.Typer()

_Name = Annotated[str | None, text_option("Any part of the name, or of a remark.", "--name", metavar="TEXT")]
_Alias = Annotated[str | None, text_option("Any alias, such as a phone number; or an id.", "--alias", metavar="VALUE")]
_Tag = Annotated[str | None, text_option("Only those with this tag.", "--tag", metavar="NAME")]
_Employee = Annotated[str | None, text_option("Only this employee's contacts.", "--employee", metavar="ID")]


@command.command("list")
def _list(
    name: _Name = None,
    alias: _Alias = None,
    tag: _Tag = None,
    employee: _Employee = None,
    limit: Limit = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    """List customers, in the order of their ids."""
    wanted = CustomerSearch(name=name, alias=alias, tag=tag, employee=employee)

    async def show(services: Services) -> None:
        read_page = partial(list_customers, services, workspace, wanted)
        await print_listing(read_page, ("id", "name", "employees", "tags", "opted_out"), limit=limit, as_json=as_json)

    run_with_services(show)


@command.command("show")
def _show(
    who: Annotated[str, typer.Argument(metavar="CUSTOMER", callback=not_blank, help="An id, an alias or a name.")],
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    """Show one customer's record."""
    (print_json if as_json else _print_customer)(
        run_with_services(partial(show_customer, workspace=workspace, who=who))
    )


def _print_customer(customer: ShownCustomer) -> None:
    print_fields(
        {"id": customer.id, "name": customer.name, "optedOut": customer.opted_out}
        | {f"aliases.{name}": value for name, value in customer.aliases.items()}
        | {f"attributes.{name}": value for name, value in customer.attributes.items()}
        | {f"last {kind}": to_the_second(time) for kind, time in customer.last.items()}
    )
    if not customer.contacts:
        say("\nThey are no employee's contact.")
        return
    say()
    rows = [
        (each.employee_id, each.employee_name, to_the_second(each.added_at), each.state, each.remark, each.tags)
        for each in customer.contacts
    ]
    print_table(("EMPLOYEE", "NAME", "ADDED", "STATE", "REMARK", "TAGS"), rows)


@command.command("export")
def _export(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Default: standard output.")] = None,
    name: _Name = None,
    alias: _Alias = None,
    tag: _Tag = None,
    employee: _Employee = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
) -> None:
    """Write customers as CSV, which Excel opens and `import` reads back."""
    wanted = CustomerSearch(name=name, alias=alias, tag=tag, employee=employee)

    async def export(services: Services) -> None:
        parts = export_customers(services, workspace, wanted, by=operator(), progress=partial(progress, "Exporting"))
        # The file is opened only now, so that an earlier export is not lost if MongoDB does not answer.
        header = await anext(parts)
        with file.open("wb") if file else nullcontext(sys.stdout.buffer) as output:
            output.write(header.encode())
            async for part in parts:
                output.write(part.encode())

    with progress_bars() as progress:
        run_with_services(export)
    if file:
        note(f"Wrote {file}.")


@command.command("import")
def _import(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV file with a header.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the file, and count.")] = False,
    encoding: Encoding = "utf-8",
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    """Merge aliases and attributes from a CSV file.

    A row names its customer by customerId or by an alias. An empty cell changes nothing, and `null` removes a value.
    If any row is bad, nothing is imported.
    """
    raw = read_list(file)
    with progress_bars() as progress:
        result = run_with_services(
            lambda services: import_customers(
                services,
                workspace,
                raw,
                by=operator(),
                file=file.name,
                encoding=encoding,
                dry_run=dry_run,
                progress=lambda stage, done, total: progress(stage.capitalize(), done, total),
            )
        )
    (print_json if as_json else _print_imported)(result)


def _print_imported(result: Imported) -> None:
    columns = [*(f"aliases.{name}" for name in result.aliases), *(f"attributes.{name}" for name in result.attributes)]
    say(f"{counted(result.rows, 'row')}, with {one_line(', '.join(columns))}:")
    lines = ", ".join(map(str, result.unknown_lines[:10])) + (", ..." if result.unknown > 10 else "")
    others = [
        (result.new, "of those have an id that is new to genjin: check the ids, or run `genjin sync`"),
        (result.unchanged, "had these values already"),
        (result.repeated, "repeated in the file"),
        (result.unknown, f"left out, since no customer has their aliases (line {lines})"),
    ]
    changed = (result.changed, "would change" if result.dry_run else "changed")
    print_table((), [changed, *(row for row in others if row[0])], indent="  ")
    if result.ignored_columns:
        say(f"Not imported, since they come from WeCom and from events: {', '.join(result.ignored_columns)}.")
    if result.dry_run:
        say("This was a dry run: nothing was changed.")


@command.command("erase")
def _erase(
    customer: Annotated[str, typer.Argument(metavar="ID", callback=not_blank, help="The customerId.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    """Cancel a customer's instances, and remove what MongoDB holds about them. An opt-out still holds."""
    from engine.operations.erase import erase_customer  # Temporal's SDK is slow to import.

    confirm(f"Erase the customer {one_line(customer)}? That cannot be undone.", yes=yes)
    erased = run_with_services(lambda services: erase_customer(services, workspace, customer, by=operator()))
    if as_json:
        print_json(erased)
        return
    say(f"Erased {one_line(customer)} from MongoDB, and cancelled {counted(erased.cancelled, 'instance')}.")
    if erased.opted_out:
        say("Their opt-out still holds. It is kept under a fingerprint of their id.")
    if not erased.workflows:
        say("Temporal has no workflow of theirs.")
        return
    kept = f"for {erased.temporal_retention}" if erased.temporal_retention else "for its namespace's retention"
    say(f"Temporal keeps each of these histories, with the customer's data in it, {kept} after it ended.")
    say("To remove one sooner, run `temporal workflow delete --workflow-id ID`.")
    print_table((), [(workflow,) for workflow in erased.workflows], indent="  ")
