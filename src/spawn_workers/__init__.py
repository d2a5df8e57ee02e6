"""Run a big scraping job on parallel Apify workers. `spawn_workers.worker` is the only public module."""
