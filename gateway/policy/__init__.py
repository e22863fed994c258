"""The owner's policy: what exists, who is protected, and what is public about it."""

from gateway.policy.load import load_policy
from gateway.policy.model import ColumnPolicy, Policy, TablePolicy

__all__ = ["ColumnPolicy", "Policy", "TablePolicy", "load_policy"]
