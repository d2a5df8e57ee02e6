"""Runs the command line in a fork of a process that has imported it already. The imports are most of a small job.

The fork is a process of its own, with the caller's environment and real pipes, and it exits as any Python does. Run as
a script, this file is the warm process.
"""

import gc
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

_PRELOADED = (
    'jsonschema',
    'spawn_workers.cli',
    'spawn_workers.local',
    'spawn_workers.reports.page',
    'spawn_workers.user_machine.command_line.call',
    'spawn_workers.user_machine.command_line.item',
    'spawn_workers.user_machine.command_line.run',
)


class WarmProcess:
    def __enter__(self):
        self._socket, theirs = socket.socketpair()
        with theirs:
            # Python sets up its streams at the start, so they must be what the forks will have: not seekable.
            pipes = dict.fromkeys(('stdout', 'stderr'), subprocess.PIPE)
            self._process = subprocess.Popen([sys.executable, '-P', __file__], stdin=theirs, text=True, **pipes)
        return self

    def __exit__(self, *exception) -> None:
        self._socket.close()
        errors = self._process.communicate()[1]
        assert not errors, errors

    def run(self, argv, *, cwd, env, stdin, constants, timeout) -> subprocess.CompletedProcess:
        """Do what `subprocess.run` does with text in three pipes. `constants` are set first, by their dotted names."""
        with ThreadPoolExecutor() as threads, ExitStack() as stack:
            line, theirs = socket.socketpair()
            stack.enter_context(line).settimeout(timeout)  # Closing it kills the fork.
            (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
            descriptors = [their_in, their_out, their_err, theirs.detach()]
            socket.send_fds(self._socket, [b'.'], descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
            threads.submit(_write, our_in, stdin)  # It fails unseen if the command does not read it all.
            outputs = [threads.submit(_read, descriptor) for descriptor in (our_out, our_err)]
            line.sendall(json.dumps([argv, str(cwd), env, constants]).encode() + b'\n')
            code = int(line.recv(16))
            return subprocess.CompletedProcess(argv, code, *(output.result(timeout) for output in outputs))


def _write(descriptor, text):
    with os.fdopen(descriptor, 'w') as pipe:
        pipe.write(text)


def _read(descriptor):
    with os.fdopen(descriptor) as pipe:
        return pipe.read()


def _fork_for_each_request():
    """Return a request's descriptors in each fork. The warm process itself exits when the tests close its socket."""
    signal.signal(signal.SIGCHLD, _reap)
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return descriptors
            for descriptor in descriptors:
                os.close(descriptor)
    sys.exit()


def _reap(*_):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _watch(pid, line):
    """Tell the test how the command has ended, or kill it if the test has given up."""
    try:
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            if select.select([line], [], [], 0.02)[0]:
                os.kill(pid, signal.SIGKILL)
        line.sendall(b'%d' % os.waitstatus_to_exitcode(ended[1]))
    finally:
        os._exit(0)


def _main():
    for name in _PRELOADED:
        importlib.import_module(name)
    templates = sys.modules['spawn_workers.reports.page.document']._TEMPLATES
    for name in templates.list_templates(['html']):
        templates.get_template(name)
    gc.freeze()  # A collection would copy every page that the fork shares.

    *pipes, descriptor = _fork_for_each_request()
    for number, pipe in enumerate(pipes):
        os.dup2(pipe, number)
        os.close(pipe)
    with socket.socket(fileno=descriptor) as line, line.makefile() as request:
        sys.argv, cwd, env, constants = json.loads(request.readline())
        if pid := os.fork():
            _watch(pid, line)

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for dotted, value in constants.items():
        module, _, name = dotted.rpartition('.')
        getattr(importlib.import_module(module), name)  # A constant that has been renamed is an error.
        setattr(sys.modules[module], name, value)
    sys.modules['spawn_workers.cli'].main()


if __name__ == '__main__':
    _main()
