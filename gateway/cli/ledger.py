"""`gateway ledger`: looking after the ledger itself."""

from __future__ import annotations

from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import ConfigOption, ReasonOption, opened
from gateway.cli.output import plain, tell
from gateway.errors import GatewayError
from gateway.util import progress
from gateway.util.figures import counted

if TYPE_CHECKING:
    from accountant.forget import Forgetting

app = typer.Typer(help="Back up the ledger, or prune it.", no_args_is_help=True)


@app.command()
def backup(
    destination: Annotated[
        str,
        typer.Argument(metavar="DESTINATION", help="A new file, or the URL of an empty PostgreSQL database."),
    ],
    config: ConfigOption = None,
) -> None:
    """Copy the ledger while it is in use.

    It verifies the copy, and prints its head hash. It never replaces a file or a ledger.
    """
    from accountant import Accountant
    from accountant.backup import backup as copy_ledger
    from accountant.verify import verify

    with opened(config) as (_, accountant), progress.shown():
        head = copy_ledger(accountant.book, destination, partial(progress.report, "Copying"))
        with Accountant.open(destination) as copy:
            checked = verify(copy.book, known_head=head.hash, progress=partial(progress.report, "Verifying"))
    if checked.problem is not None:
        raise GatewayError(
            f"the ledger was copied to {copy.location}, but the copy does not verify: {checked.problem}",
            hint="Check the ledger itself with `gateway audit verify`.",
        )
    print(plain(f"Copied and verified {head.seq:,} entries in {copy.location}."))
    print(f"head: {head.hash}")


@app.command()
def prune(
    stored_before: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN",
            help="Also drop answers that are still in use, if they were stored before WHEN: a date, a UTC "
            "time, or an age such as 90d.",
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be dropped.")] = False,
    reason: ReasonOption = None,
    config: ConfigOption = None,
    sql_before: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN",
            help="Also drop the SQL text of statements from before WHEN. The log still verifies.",
        ),
    ] = None,
    close_balances: Annotated[
        bool,
        typer.Option(
            "--close-balances",
            help="Also delete the per-person balances of all standing statements. Each then pays a new "
            "price for the rest of the month.",
        ),
    ] = False,
) -> None:
    """Drop the stored answers that are no longer in use.

    These are the answers about an earlier version of a table. The command also deletes the expired balances
    of standing statements. Nothing is refunded, and asking for a dropped answer again is a new charge.

    It keeps the states of mechanisms with their answers, and whatever an unfinished statement has paid for.
    Finishing such a statement can still be charged anew, if it built on older answers that --stored-before
    dropped. Answers from a ledger of format 2 or older have no recorded version, so only --stored-before
    drops them.

    It works while gateways run, in short steps that are each logged. If it is stopped, run it again. A
    backup that runs at the same time may fail, and then leaves no copy. A SQLite file shrinks at once if at
    most 100 MB remain in it. Otherwise, and in PostgreSQL, later answers reuse the room.
    """
    from accountant.forget import forget
    from accountant.prune import prune as drop_answers
    from accountant.space import in_words
    from gateway.admin.audit.entries import parse_moment
    from gateway.caller import utc_now
    from gateway.ledger import current_versions, require_agreement

    before = None if stored_before is None else parse_moment("--stored-before", stored_before)
    text_before = None if sql_before is None else parse_moment("--sql-before", sql_before)
    with opened(config) as (policy, accountant), progress.shown():
        require_agreement(accountant, policy)
        current = current_versions(accountant, policy, utc_now())
        # By the clock too, or a seal that has stalled would keep them.
        closed = 0 if dry_run else accountant.close_expired(date.max if close_balances else utc_now().date())
        done = drop_answers(
            accountant.book,
            current,
            before=before,
            dry_run=dry_run,
            reason=reason,
            progress=partial(progress.report, "Pruning"),
        )
        forgotten = text_before and forget(
            accountant.book,
            current,
            text_before,
            stored_before=before,
            dry_run=dry_run,
            reason=reason,
            progress=partial(progress.report, "Dropping text"),
        )
    verb = "Would drop" if dry_run else "Dropped"
    print(f"{verb} {counted(done.answers, 'stored answer')}, of {in_words(done.size)}.")
    if closed or close_balances:
        whose = "all standing statements" if dry_run else counted(closed, "standing statement")
        print(f"{verb} the secret balances of {whose}.")
    if forgotten:
        _report_text(verb, forgotten, dry_run=dry_run)
    if done.in_use:
        tell(
            "note", f"kept {counted(done.in_use, 'answer')} that a mechanism's state or an open charge needs"
        )
    if done.unversioned:
        kept = counted(done.unversioned, "answer")
        tell(
            "note", f"kept {kept} whose version was not recorded; --stored-before drops answers by their age"
        )


def _report_text(verb: str, done: Forgetting, *, dry_run: bool) -> None:
    keys = "the keys of answers that are gone" if dry_run else counted(done.keys, "key")
    print(f"{verb} the text of {counted(done.statements, 'statement')}, and {keys}.")
    if done.keys_kept and not dry_run:
        tell(
            "note",
            f"kept {counted(done.keys_kept, 'key')} of stored answers or open charges from that time."
            " A key can confirm a guess at its statement; --stored-before drops those too",
        )
    if done.chained:
        tell(
            "warning",
            f"kept the text of {counted(done.chained, 'statement')} that an older version logged:"
            " it is part of the hash chain. See docs/erasure.md",
        )
