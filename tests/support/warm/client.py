"""Stands in for the command: `client.py SOCKET CONSTANTS ARGUMENT...`."""

import json
import os
import socket
import sys

address, constants, *arguments = sys.argv[1:]
with socket.socket(socket.AF_UNIX) as line:
    line.connect(address)
    socket.send_fds(line, [b'.'], [0, 1, 2, os.open('.', os.O_RDONLY)])
    line.sendall(json.dumps([arguments, dict(os.environ), json.loads(constants)]).encode() + b'\n')
    code = int(line.recv(16))
sys.exit(code if code >= 0 else 128 - code)  # A death by a signal, as a shell tells it.
