"""The parts of the core."""

from .accounting import Accounting
from .budget import Budget
from .failures import Failures
from .growth import Growth
from .health import HealthCheck
from .holds import Holds
from .host_limits import HostLimits
from .memory_fit import MemoryFit
from .pace import Pace
from .receipts import Receipts
from .retries import Retries
from .rules import Rules
from .scaling import Scaling
from .sizing import Sizing
from .state import State


class Policies:
    """Each decides one kind of thing over the same state."""

    def __init__(self, state: State, rules: Rules, now: float) -> None:
        self.pace = Pace(state, rules, now)
        self.health = HealthCheck(state, rules, now)
        self.accounting = Accounting(state, rules, self.health)
        self.hosts = HostLimits(state, rules)
        self.holds = Holds(state, rules, self.accounting, self.hosts)
        self.receipts = Receipts(state, self.accounting, self.health)
        self.sizing = Sizing(state, rules, self.pace, self.holds)
        self.growth = Growth(state, rules, self.pace, self.sizing, self.hosts)
        self.retries = Retries(state, rules, self.health)
        self.failures = Failures(state, rules, self.holds, self.health)
        self.memory = MemoryFit(state, rules)
        self.scaling = Scaling(state, rules)
        self.budget = Budget(state, rules)
