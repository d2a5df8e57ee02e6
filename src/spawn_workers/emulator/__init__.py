"""The emulator: a loopback server that speaks the Apify API and runs Actor folders and commands as processes."""

from .emulator import Emulator

__all__ = ['Emulator']
