"""Privacy costs, composition rules, budgets and a durable ledger. It knows no SQL and no data."""

from accountant.accountant import Accountant, Receipt, Standing
from accountant.budget import Budget, key_delta
from accountant.chain import Request
from accountant.cost import Approximate, BoundedRange, Cost, Gaussian, Pure
from accountant.errors import (
    AccountantError,
    AnalystDisabled,
    BudgetExhausted,
    ChangeRefused,
    KeyConflict,
    LedgerError,
    LedgerMissing,
    PolicyChanged,
    UnknownAnalyst,
)
from accountant.log import HistoryItem

__all__ = [
    "Accountant",
    "AccountantError",
    "AnalystDisabled",
    "Approximate",
    "BoundedRange",
    "Budget",
    "BudgetExhausted",
    "ChangeRefused",
    "Cost",
    "Gaussian",
    "HistoryItem",
    "KeyConflict",
    "LedgerError",
    "LedgerMissing",
    "PolicyChanged",
    "Pure",
    "Receipt",
    "Request",
    "Standing",
    "UnknownAnalyst",
    "key_delta",
]
