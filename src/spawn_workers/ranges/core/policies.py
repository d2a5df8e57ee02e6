"""Builds the core's policies."""

from .budget import Budget
from .failures import FailurePolicy
from .health import HealthCheck
from .held_rows import HeldRows
from .host_limits import HostLimits
from .memory_policy import MemoryPolicy
from .receipts import ReceiptHandler
from .retries import RetryPolicy
from .rules import Rules
from .scaling import Autoscaler
from .sizing import RangeSizer
from .speed import SpeedEstimator
from .state import State
from .verdicts import Verdicts


class Policies:
    """Holds the policies, each of which makes one kind of decision about the same state."""

    def __init__(self, state: State, rules: Rules, now: float) -> None:
        self.speed = SpeedEstimator(state, rules, now)
        self.scaling = Autoscaler(state, rules)
        self.health = HealthCheck(state, rules, now, self.scaling.note_recovery)
        self.verdicts = Verdicts(state, rules, self.health)
        self.hosts = HostLimits(state, rules)
        self.held_rows = HeldRows(state, rules, self.verdicts)
        self.receipts = ReceiptHandler(state, self.verdicts, self.health)
        self.sizing = RangeSizer(state, rules, self.speed, self.held_rows)
        self.retries = RetryPolicy(state, self.health)
        self.failures = FailurePolicy(state, rules, self.held_rows, self.health)
        self.memory = MemoryPolicy(state, rules)
        self.budget = Budget(state, rules)
