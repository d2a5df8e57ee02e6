"""Names a function object in the way that a made Actor needs."""

import sys
from typing import Any

from ...errors import JobError
from ...runner.loading import is_library


def by_name(function: Any, keyword: str) -> Any:
    """Return `file.py:name` or `package.module:name` for a function that an import gives. A name stays as it is."""
    if not callable(function):
        return function
    module_name, name = getattr(function, '__module__', ''), getattr(function, '__name__', '')
    module = sys.modules.get(module_name)
    file = getattr(module, '__file__', None) or ''
    if module_name == '__main__' or not file.endswith('.py') or getattr(module, name, None) is not function:
        raise JobError(
            f'on_apify uploads source files, so {keyword} must be a function at the top of a module that '
            'you import, and not one of a notebook or the running script, a lambda, a closure or a partial. '
            'Move it to a file such as scrape.py, and give it its values in params.'
        )
    return f'{module_name if is_library(file) else file}:{name}'
