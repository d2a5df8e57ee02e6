"""A job's input in a form that a report can show."""

from ..apify_api.runs import Json
from ..reports.masking import masked
from ..settings import Settings


def redo_input(settings: Settings) -> Json:
    """Return the inputs that differ from their defaults, without tokens and webhooks, and with secrets masked."""
    options = {'token', 'webhooks', *(settings.worker_options.model_extra or {})}
    left_out: Json = dict.fromkeys(['token', *(settings.model_extra or {})], True) | {'worker_options': options}
    given = settings.model_dump(by_alias=True, exclude_defaults=True, exclude=left_out)
    return {name: masked(value) for name, value in given.items()}
