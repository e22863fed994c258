"""The owner's changes to a ledger. Each is one entry of the log, and none lowers what has been spent."""

from accountant.admin.analysts import AnalystAdmin
from accountant.admin.changes import record_change, terms_in_words
from accountant.admin.checks import check_name, check_terms
from accountant.admin.grants import GrantAdmin
from accountant.admin.logins import LONGEST_LABEL, LoginAdmin
from accountant.admin.policy import PolicyAdmin, PolicyChange, start_ledger
from accountant.budget import describe

__all__ = [
    "LONGEST_LABEL",
    "Admin",
    "PolicyChange",
    "check_name",
    "check_terms",
    "describe",
    "record_change",
    "start_ledger",
    "terms_in_words",
]


class Admin(AnalystAdmin, GrantAdmin, LoginAdmin, PolicyAdmin):
    """Every change that the owner can make to one ledger. One that is not allowed raises ChangeRefused."""
