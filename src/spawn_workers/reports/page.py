"""`REPORT`: the whole job on one page."""

from collections.abc import Callable, Iterable, Mapping

from ..core.leaks import Curve
from ..runs import Json


def render_page(
    summary: Json, failures: Json, attempts: Iterable[Json], curves: Mapping[str, Curve], run_link: Callable[[str], str]
) -> str:
    return ''
