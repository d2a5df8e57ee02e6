"""`python -m spawn_workers` runs the Actor."""

import asyncio

from .main import main

asyncio.run(main())
