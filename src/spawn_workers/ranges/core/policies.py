"""Builds the core's policies."""

from .capacity.budget import Budget
from .capacity.memory import MemoryPolicy
from .capacity.scaling import Autoscaler
from .capacity.sizing import RangeSizer
from .capacity.speed import SpeedEstimator
from .capacity.stragglers import StragglerPolicy
from .outcomes.failures import FailurePolicy
from .outcomes.health import HealthCheck
from .outcomes.held_rows import HeldRows
from .outcomes.item_outcomes import ItemOutcomes
from .outcomes.receipts import ReceiptHandler
from .outcomes.retries import RetryPolicy
from .rules import Rules
from .starts.host_limits import HostLimits
from .state import State


class Policies:
    """Holds the policies. Those of `capacity` get the state only as a `Load`, and the observations that they update."""

    def __init__(self, state: State, rules: Rules, now: float) -> None:
        capabilities, keeps = state.capabilities, rules.keep_partial_runs
        self.speed = SpeedEstimator(
            state, capabilities, now, stall_secs=rules.stall_secs, item_timeout_secs=rules.item_timeout_secs
        )
        self.sizing = RangeSizer(state, state.limits, capabilities, rules, self.speed)
        self.stragglers = StragglerPolicy(state, rules, self.speed, self.sizing)
        self.scaling = Autoscaler(state, rules)
        self.memory = MemoryPolicy(state.limits, rules)
        self.budget = Budget(state, state.spending, rules.max_cost_usd, rules.pricing)
        self.hosts = HostLimits(state, rules)

        self.health = HealthCheck(state, rules, now, self.scaling.on_recovery)
        self.item_outcomes = ItemOutcomes(state, self.health, keep_partial_runs=keeps)
        self.held_rows = HeldRows(state, self.item_outcomes, keep_partial_runs=keeps)
        self.receipts = ReceiptHandler(state, self.item_outcomes, self.health)
        self.retries = RetryPolicy(state, self.health)
        self.failures = FailurePolicy(state, rules, self.held_rows, self.health)
