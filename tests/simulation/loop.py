"""An event loop on a virtual clock: it jumps to the next timer instead of sleeping."""

import asyncio
import random
from unittest import mock

from spawn_workers import clock

EPOCH = 1_800_000_000


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._selector, self._now, self._clock_resolution = self, 0.0, 1e-6
        self.on_step = None

    def time(self):
        return self._now

    def wall_time(self):
        return EPOCH + self._now

    def select(self, timeout):
        assert timeout is not None, 'every task is waiting for another'
        self._now += timeout + 1e-6
        if self.on_step:
            self.on_step()

    def run_in_executor(self, executor, func, *args):
        future = self.create_future()
        future.set_result(func(*args))
        return future

    def _process_events(self, event_list):
        pass

    def _write_to_self(self):
        pass


def run_virtually(coroutine, seed=0):
    loop = VirtualLoop()
    random.seed(seed)
    with mock.patch.multiple(clock, now=loop.wall_time, wall=loop.wall_time):
        try:
            return loop.run_until_complete(coroutine)
        finally:
            if tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks))
            loop.run_until_complete(loop.shutdown_asyncgens())
            loop.close()
