"""Starts one of the runner's modules in any Python: `python runner MODULE TASK ARGUMENT...`, with the task as JSON."""

import json
import sys
from importlib import import_module, util
from pathlib import Path

PACKAGE = 'spawn_workers_runner'

if __name__ == '__main__':
    folder = Path(__file__).parent
    # Python puts this folder on the search path, where the runner's modules would hide the user's of the same name.
    sys.path[:] = [path for path in sys.path if Path(path).resolve() != folder.resolve()]
    spec = util.spec_from_file_location(PACKAGE, folder / '__init__.py')
    assert spec
    sys.modules[PACKAGE] = util.module_from_spec(spec)
    module, task, *arguments = sys.argv[1:]
    import_module(f'{PACKAGE}.{module}').main(json.loads(task), *arguments)
