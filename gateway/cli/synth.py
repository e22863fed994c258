"""`gateway synth`: made-up rows, from an analyst's pmw model or from the `synthetic` schema."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import ConfigOption
from gateway.cli.output import plain, print_csv
from gateway.errors import UsageError
from gateway.formats.text import write_csv

if TYPE_CHECKING:
    from gateway.models.made_up.coded import CodedTable
    from gateway.service import Service

MAX_ROWS = 10**9
_SCHEMA_HINT = "--schema gives the made-up rows of the synthetic schema."


def synth(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="A private table.")],
    analyst: Annotated[
        str, typer.Option("--as", metavar="NAME", help="An analyst who has been granted the table.")
    ],
    rows: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=MAX_ROWS,
            help="The number of rows to make. The default is the model's own number.",
        ),
    ] = None,
    config: ConfigOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write to this new .parquet or .csv file, instead of standard output.",
        ),
    ] = None,
    schema: Annotated[
        bool,
        typer.Option(
            "--schema",
            help="Write the table of the synthetic schema, even if there is a pmw model or no publication.",
        ),
    ] = False,
) -> None:
    """Write made-up rows of a table, for free.

    The rows come from the analyst's pmw model if they have one, and otherwise from the table's publication.
    """
    from gateway.ledger import owner_errors
    from gateway.policy import load_policy
    from gateway.service import Service

    if output is not None:
        _check_output(output)
    with Service(load_policy(config)) as service, owner_errors():
        made_up = _made_up(service, table, analyst, rows, from_schema=schema)
    if output is None:
        print_csv([column.name for column in made_up.columns], made_up.rows())
    else:
        _write(made_up, output)
        print(plain(f"Wrote {output.absolute()}"))


def _made_up(
    service: Service, table: str, analyst: str, rows: int | None, *, from_schema: bool
) -> CodedTable:
    from gateway.answer.interactive.pmw import NoModel
    from gateway.caller import Caller
    from gateway.models.made_up.coded import coded_table
    from gateway.models.made_up.recipes import most_rows, recipe_for
    from gateway.service.statements import visible

    granted, caller = visible(service.schema, service.accountant.standing(analyst).tables), Caller(analyst)
    service.check_access(analyst)
    if table not in (private := [name for name, one in granted.items() if not one.public]):
        hint = f"Choose from {', '.join(private)}." if private else None
        raise UsageError(f'{analyst} has no private table "{table[:100]}"', hint=hint)
    publications = service.published(granted, caller)
    if granted[table].pmw and not from_schema:
        try:
            return service.synthetic_table(analyst, table, rows)
        except NoModel as error:
            if table not in publications:
                raise UsageError(error.message, hint=f"{error.hint} {_SCHEMA_HINT}") from None
    if not from_schema and table not in publications:
        raise UsageError(
            f'"{table}" has no pmw columns and no publication, so its rows would follow the policy alone',
            hint=f"{_SCHEMA_HINT} `gateway publish` makes them follow the data.",
        )
    if rows and rows > (most := most_rows(granted[table])):
        raise UsageError(f"synthetic.{table} can have at most {most:,} rows, and --rows is {rows:,}")
    return coded_table(recipe_for(table, service.schema, publications, caller.now.date(), rows))


def _check_output(path: Path) -> None:
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise UsageError(f"the name {path} must end in .parquet or .csv")
    if path.exists() or path.is_symlink():  # it might be the real table
        raise UsageError(f"{path} exists", hint="Name a new file, or remove this one.")
    if not path.parent.is_dir():
        raise UsageError(f"there is no folder {path.parent}")


def _write(made_up: CodedTable, path: Path) -> None:
    """The file appears only once it is whole."""
    with tempfile.TemporaryDirectory(prefix=".synth-", dir=path.parent) as folder:
        partial = Path(folder) / "rows"
        if path.suffix.lower() == ".parquet":
            made_up.write_parquet(partial)
        else:
            with partial.open("w", encoding="utf-8", newline="") as file:
                write_csv(file, [column.name for column in made_up.columns], made_up.rows(), str)
        _check_output(path)
        partial.rename(path)
