"""The groups in which `run --help` and `--help-all` list the flags, and the texts that differ from the Console's."""

COMMON = (
    *('worker_actor_id', 'each', 'command', 'param', 'input_file', 'limit', 'out', 'skip_done', 'max_retries'),
    *('worker_count', 'concurrency', 'max_requests_per_minute_per_host', 'on_apify', 'max_cost_usd'),
    *('quiet', 'verbose'),
)
"""The flags of `--help`. Each is named as its input field, if it has one."""

GROUPS = {
    'the worker': (
        *('worker_actor_id', 'each', 'command', 'param', 'worker_input', 'secret_worker_input', 'setup'),
        'item_timeout_secs',
    ),
    'the list': (
        *('input_file', 'limit', 'input_urls', 'input_items'),
        *('url_column', 'plain_items', 'deduplicate', 'encoding'),
    ),
    'the result': ('out', 'skip_done', 'max_retries', 'required_fields', 'require_rows', 'unique_by', 'attach_item_as'),
    'failures': ('tolerated_failed_items', 'tolerated_failed_percent', 'max_outage_secs', 'max_failed_runs'),
    'speed and politeness': (
        *('worker_count', 'concurrency', 'max_concurrency', 'max_requests_per_minute_per_host'),
        *('max_requests_per_minute', 'max_workers_per_host', 'respect_robots_txt', 'robots_user_agent'),
    ),
    'links': ('max_depth', 'max_total_items', 'allowed_hosts'),
    'memory': ('worker_options', 'max_worker_memory_mbytes', 'memory_sample_secs', 'leak_threshold_mb_per_1k'),
    'on Apify': ('on_apify', 'max_cost_usd', 'env', 'include', 'token', 'input_urls_dataset_id', 'output_dataset_id'),
    'the job': ('quiet', 'verbose', 'dry_run', 'fresh', 'storage', 'input', 'saved_flags'),
    'only for an Actor, a task or --command': (
        *('worker_task_id', 'items_field', 'match_field', 'output_mode', 'keep_partial_runs', 'isolate_failures'),
        *('abort_others', 'stall_secs', 'split_strategy', 'batch_size', 'min_workers', 'desired_workers'),
        *('max_starts_per_minute', 'parent_run_id', 'fire_and_forget'),
    ),
}

FILE_FORMATS = 'A .jsonl, .jsonl.gz, .json, .csv, .xlsx or .parquet file for the rows.'

TEXTS = {
    'worker_actor_id': "A function as file.py:name, an Actor's folder, or user/actor on Apify.",
    'each': 'A command to run for each item. {} is the item, and {#} its number.',
    'command': 'A program that reads items from standard input and prints JSON Lines.',
    'param': 'A value for the worker. A function has it in context.params.',
    'worker_input': 'Values for the worker, as a JSON object. A function has them in context.params.',
    'secret_worker_input': 'More values for the worker, such as cookies or a key, which reach no log or report.',
    'setup': 'A generator, as file.py:name, that yields context.resource, such as a browser, and then closes it.',
    'item_timeout_secs': 'The longest time for one item of a function or of --each. Default: 300.',
    'required_fields': 'A row in which one of these is missing or empty is set aside, and its item is retried.',
    'unique_by': 'Keep only the first row with each combination of these fields.',
    'max_concurrency': 'Let the job find the best --concurrency, up to this.',
    'respect_robots_txt': 'Leave out what robots.txt disallows, and obey its Crawl-delay.',
    'input_file': 'Files or links: text, CSV, JSON, xlsx, a sitemap. - is standard input.',
    'limit': 'Take only the first N items.',
    'input_urls': 'URLs on the command line, in place of a file.',
    'plain_items': 'Items are any text, such as search terms or ids. --url-column picks their column.',
    'deduplicate': 'Run a repeated item only once.',
    'out': 'A .jsonl, .json, .csv, .xlsx or .parquet file. - is standard output.',
    'skip_done': 'Run only the items that --out has no row for, and add to it.',
    'max_retries': 'Further attempts for an item that fails. Default: 2.',
    'tolerated_failed_percent': 'The same, as a share of the items. Default: 50, or 0 with --require-rows.',
    'max_outage_secs': 'The longest wait for a host that fails or throttles. Default: 1800. The job waits less if few '
    'items are at stake, and at most 30 s for a host that has never served a page.',
    'max_failed_runs': 'Stop the job once N worker processes or runs have died.',
    'worker_count': 'Worker processes, or runs on Apify, at a time. Default: 2.',
    'concurrency': 'Items at a time in each worker. Default: 1, or 20 for an async function.',
    'max_requests_per_minute_per_host': 'The most items to begin on one host in a minute.',
    'max_requests_per_minute': 'The most items to begin in a minute. An Actor gets its share in its input.',
    'max_workers_per_host': 'The most workers that have items of one host at a time.',
    'max_depth': 'How many links away from the list to go. Default: no limit.',
    'max_total_items': 'The most items in the job, counting found links. Default: the list plus 1,000,000.',
    'worker_options': 'As JSON: memoryMbytes for each worker. An Actor also takes timeoutSecs, build and maxItems.',
    'max_worker_memory_mbytes': 'A worker that runs out of memory may get more, up to this.',
    'memory_sample_secs': "The longest time between two samples of a worker's memory. Default: 10.",
    'on_apify': 'Run the function on Apify. Needs APIFY_TOKEN or `apify login`.',
    'max_cost_usd': 'The most that the job may spend on Apify.',
    'env': 'Environment variables that the function gets on Apify, as secrets. No other is sent.',
    'include': 'Data files or folders that the function reads on Apify. Its modules are always uploaded.',
    'token': 'An API token. Prefer APIFY_TOKEN, which other users of this machine cannot see.',
    'output_dataset_id': 'Id or name of a dataset for the rows. An unknown name creates one.',
    'quiet': 'Print nothing unless items are missing or there is a warning, as for cron.',
    'verbose': 'Show what the workers print.',
    'fresh': 'Start a new job, even if a stopped one could be resumed.',
    'storage': 'Where jobs are kept. Default: storage.',
    'input': 'A JSON file of settings, named as in the input of the Actor spawn-workers. Flags override it.',
    'saved_flags': "Take the worker, the list and the settings from a job's state/flags.json.",
}
"""A flag that is not here has the description of its input field."""

EXAMPLES = """examples:
  spawn-workers run --worker shop.py:scrape --urls urls.txt --concurrency 20 --out rows.csv
  spawn-workers run --each 'curl -fsSLg -o {#}.jpg {}' --urls images.txt --out images.csv

After Ctrl-C or a crash, the same command resumes the job.
Exit status: 1 if the job was refused or stopped, or too many items failed (by default, over half).
Otherwise 0, even if some items are missing. 2 for wrong flags."""
