"""The warm process: `server.py LISTENING_DESCRIPTOR`. It ends with its standard input."""

import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
import tempfile
from contextlib import suppress

from spawn_workers import cli
from spawn_workers.reports.page import document

_IMPORTED_ON_DEMAND = (
    'jsonschema',
    'spawn_workers.emulator',
    'spawn_workers.cli.call',
    'spawn_workers.cli.item',
    'spawn_workers.cli.run',
)


def main():
    _warm_up()
    with _fork_for_each_client() as line, line.makefile() as request:
        *streams, folder = socket.recv_fds(line, 1, 4)[1]
        arguments, environment, constants = json.loads(request.readline())
        if pid := os.fork():
            _watch(pid, line)

    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.chdir(folder)
    for descriptor in (*streams, folder):
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # An import has looked it up under the earlier TMPDIR.
    for dotted, value in constants.items():
        module, _, name = dotted.rpartition('.')
        assert hasattr(importlib.import_module(module), name), f'There is no {dotted}.'
        setattr(sys.modules[module], name, value)
    sys.argv = ['spawn-workers', *arguments]
    cli.main()


def _warm_up():
    for name in _IMPORTED_ON_DEMAND:
        importlib.import_module(name)
    for name in document._TEMPLATES.list_templates(['html']):
        document._TEMPLATES.get_template(name)
    gc.freeze()  # A collection would copy every page that a fork shares.


def _fork_for_each_client():
    """Return a client's connection, in a fork. The warm process itself never returns."""
    signal.signal(signal.SIGCHLD, _reap)
    with socket.socket(fileno=int(sys.argv[1])) as listener:
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            line, _ = listener.accept()
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return line
            line.close()
    sys.exit()


def _reap(*_):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _watch(pid, line):
    """Tell the client how the command has ended, or kill the command if the client has gone."""
    try:
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            if select.select([line], [], [], 0.02)[0]:
                os.kill(pid, signal.SIGKILL)
        line.sendall(b'%d' % os.waitstatus_to_exitcode(ended[1]))
    finally:
        os._exit(0)


if __name__ == '__main__':
    main()
