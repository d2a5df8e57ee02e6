"""Builds the core's policies."""

from .budget import Budget
from .failures import FailurePolicy
from .growth import ListGrowth
from .health import HealthCheck
from .held_rows import HeldRows
from .host_limits import HostLimits
from .ledger_updater import LedgerUpdater
from .memory_policy import MemoryPolicy
from .receipts import ReceiptHandler
from .retries import RetryPolicy
from .rules import Rules
from .scaling import Autoscaler
from .sizing import RangeSizer
from .speed import SpeedEstimator
from .state import State


class Policies:
    """Holds the policies, each of which makes one kind of decision about the same state."""

    def __init__(self, state: State, rules: Rules, now: float) -> None:
        self.speed = SpeedEstimator(state, rules, now)
        self.health = HealthCheck(state, rules, now)
        self.ledger_updater = LedgerUpdater(state, rules, self.health)
        self.hosts = HostLimits(state, rules)
        self.held_rows = HeldRows(state, rules, self.ledger_updater)
        self.receipts = ReceiptHandler(state, self.ledger_updater, self.health)
        self.sizing = RangeSizer(state, rules, self.speed, self.held_rows)
        self.growth = ListGrowth(state, rules, self.speed, self.sizing, self.hosts)
        self.retries = RetryPolicy(state, rules, self.health)
        self.failures = FailurePolicy(state, rules, self.held_rows, self.health)
        self.memory = MemoryPolicy(state, rules)
        self.scaling = Autoscaler(state, rules)
        self.budget = Budget(state, rules)
