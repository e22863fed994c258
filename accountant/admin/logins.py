"""Adding and removing analysts' tokens and owners' log-ins."""

from __future__ import annotations

from datetime import datetime

from accountant.admin.changes import AdminBase, record_change
from accountant.admin.checks import check_name, local_analyst
from accountant.book import Page
from accountant.chain import timestamp
from accountant.errors import ChangeRefused
from accountant.records import LOGIN_KINDS, OWNER, TOKEN, Login, decode_login

LONGEST_LABEL = 200


class LoginAdmin(AdminBase):
    def put_login(
        self,
        kind: str,
        id: str,
        credential: str,
        *,
        analyst: str = "",
        label: str = "",
        expires: datetime | None = None,
        replace: bool = False,
        reason: str | None = None,
    ) -> None:
        """Add an analyst's token or an owner's login, or `replace` one that exists."""
        if kind not in LOGIN_KINDS or (kind == OWNER and analyst):
            raise ValueError("a login is a token of an analyst, or an owner's without one")
        check_name(id)
        if len(label) > LONGEST_LABEL or not label.isprintable():
            raise ChangeRefused(f"a label is one line of at most {LONGEST_LABEL} printable characters")
        with self._book.write() as page:
            if kind == TOKEN:
                local_analyst(page, analyst)
            elif page.analysts(id):
                raise ChangeRefused(f"there is already an analyst named {id!r}")
            old = page.logins(kind, id)
            if bool(old) != replace:
                raise ChangeRefused(f"the {kind} {id!r} {'exists already' if old else 'does not exist'}")
            created = timestamp(old[0].created if old else None)
            row = (kind, id, analyst, credential, label, created, timestamp(expires) if expires else None)
            page.sql.run("DELETE FROM ledger_logins WHERE kind = ? AND id = ?", [kind, id])
            page.insert("ledger_logins", [row])
            notes = [f"{id} {'changed' if old else 'added'}", *filter(None, [label])]
            record_change(page, kind, notes, reason, about=analyst, login=[id, decode_login(*row).logged()])

    def remove_login(self, kind: str, id: str, *, reason: str | None = None) -> bool:
        """Remove a token or an owner's log-in, and return whether it existed."""
        with self._book.write() as page:
            for old in page.logins(kind, id):
                drop_login(page, old, reason)
                return True
            return False


def drop_login(page: Page, old: Login, reason: str | None) -> None:
    page.sql.run("DELETE FROM ledger_logins WHERE kind = ? AND id = ?", [old.kind, old.id])
    record_change(page, old.kind, [f"{old.id} removed"], reason, about=old.analyst, login=[old.id, None])
