"""Pickles functions of a notebook or a script for the workers."""

import functools
import io
from typing import Any

import cloudpickle

_CACHED = type(functools.cache(len))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        """Python pickles a function under `lru_cache` by its name, which a worker cannot import from a notebook."""
        if type(obj) is _CACHED and (obj.__module__ == '__main__' or '<locals>' in obj.__qualname__):
            options = obj.cache_parameters()
            return lambda function: functools.lru_cache(**options)(function), (obj.__wrapped__,)  # noqa: PLW0108
        return super().reducer_override(obj)


def dumps(value: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()
