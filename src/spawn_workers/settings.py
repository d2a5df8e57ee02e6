"""The Actor's input. INPUT_SCHEMA.json shows the same fields in the Console, and the command line as flags."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from .apify_api.redaction import secret_texts
from .errors import JobError
from .sources.urls import host_in
from .tolerance import Tolerance
from .wording.setting_names import setting, settings_list

MEMORY_SIZES = [2**power for power in range(7, 16)]
RETRIES = 2
NONE = 'none'
WORKER_FIELDS = (
    'wantsReceipts',
    'concurrency',
    'itemTimeoutSecs',
    'itemField',
    'maxOutageSecs',
    'maxRequestsPerMinutePerHost',
    'secretParams',
    'pageFunction',
)
"""The input fields that a worker gets only if its input schema declares them."""
_OPTIONS_OF_OLD_SDKS = {'waitSecs', 'fetchOutput', 'contentType', 'disableBodyParser'}
"""Options that parent Actors still send, and that are ignored without a warning."""


class _Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, extra='allow', use_attribute_docstrings=True, allow_inf_nan=False, frozen=True
    )

    @model_validator(mode='before')
    @classmethod
    def _drop_blanks(cls, given: Any) -> Any:
        """Treat null, '' and [] as not given. Parent Actors send null, and the Console leaves the others behind."""
        if not isinstance(given, dict):
            return given
        stripped = {key: value.strip() if isinstance(value, str) else value for key, value in given.items()}
        return {key: value for key, value in stripped.items() if value not in (None, '', [])}


class WorkerOptions(_Model):
    """The options of each worker run."""

    memory_mbytes: int | None = Field(default=None, validation_alias=AliasChoices('memoryMbytes', 'memory'))
    timeout_secs: int | None = Field(default=None, ge=0, validation_alias=AliasChoices('timeoutSecs', 'timeout'))
    build: str | None = None
    max_items: int | None = Field(default=None, ge=1)
    max_total_charge_usd: float | None = Field(default=None, gt=0)
    webhooks: list[dict[str, Any]] | None = Field(default=None, repr=False)
    token: SecretStr | None = None


class Settings(_Model):
    """One job's input.

    Output mode, retries, isolation and split begin as `pocesar/spawn-workers` has them. Unless the job turns out to be
    a call of that Actor's kind, `with_recommended` gives them their defaults.
    """

    input_urls: list[Any] | None = None
    """URLs to process, or links to lists of them."""
    input_items: list[str] | None = None
    """Plain text in place of URLs, such as search terms or ids."""
    input_file: str | None = None
    """An uploaded or linked list: text, CSV, JSON, JSON Lines, xlsx, a sitemap, a feed or a shared Google Sheet."""
    input_urls_dataset_id: str | None = None
    """Id or name of a dataset of requests: url, and optionally method, payload, headers and userData."""
    url_column: str | None = None
    """The column or field that holds the URL. Needed only where several could."""
    deduplicate: bool = False
    """Drop repeated requests before splitting. The first of each is kept."""
    plain_items: bool = False
    """Items are any text, such as search terms or ids. urlColumn picks their column."""
    encoding: str | None = None
    """The encoding of a text list that has no byte-order mark, such as windows-1252 or cp949. The default is UTF-8."""
    skip_done: bool = False
    """Leave out the items that have a row in the output already, and add to it."""

    max_depth: int | None = Field(default=None, ge=0)
    """How many links away from the list to go, where rows give links in #follow. The default is no limit."""
    max_total_items: int | None = Field(default=None, ge=1)
    """The most items in the job, with the links in #follow. By default, links may add 1,000,000."""
    allowed_hosts: list[str] | None = None
    """Hosts that links may lead to beside those of the list, each with its subdomains. * is any host."""

    worker_actor_id: str | None = None
    """The Actor that does the work, as an id or user/name. On your own machine it can be a folder."""
    worker_task_id: str | None = None
    """A task to run in place of the Actor, as an id or user/name. It wins when both are given."""
    items_field: str | None = None
    """The field of the Actor's input that takes the items. By default the job finds it. none sends offset and limit."""
    worker_input: dict[str, Any] = Field(default={}, repr=False)
    """Input that every worker gets. A function has it in context.params."""
    secret_worker_input: dict[str, Any] = Field(default={}, repr=False)
    """More input for every worker, such as cookies or a key, which is kept out of logs and reports."""
    setup: str | None = None
    """For a function: a generator, as file.py:name, that yields its context.resource and then closes it."""
    worker_options: WorkerOptions = WorkerOptions()
    """Options of each run: memoryMbytes, timeoutSecs, build, maxItems, maxTotalChargeUsd and webhooks."""
    worker_count: int = Field(default=2, ge=1, le=10_000)
    """The most workers at once. Those that do not fit the account's limits are queued."""
    concurrency: int | None = Field(default=None, ge=1, le=10_000)
    """Items at a time in each worker of a function or a one-item command. The default is 1, or 20 for async."""
    max_concurrency: int | None = Field(default=None, ge=1, le=10_000)
    """The job finds the best concurrency by itself, up to this. For a function or a one-item command."""
    item_timeout_secs: float | None = Field(default=None, ge=0.001)
    """The time limit for one item of a function or a one-item command. The default is 300."""
    parent_run_id: str | None = None
    """Passed on to every worker."""

    output_dataset_id: str | None = None
    """Id or name of the dataset for the results. It is created if the name is new. The default is this run's own."""
    output_mode: Literal['shared', 'exactlyOnce'] = 'shared'
    """With exactlyOnce, the default, only successful attempts reach the output. With shared, workers write to it."""
    max_retries: int = Field(default=0, ge=0, le=100)
    """Further attempts for what has failed. The default is 2, or 0 with shared output, where they can double rows."""
    isolate_failures: bool = False
    """Split a range that keeps failing until the failing items stand alone. On by default with exactlyOnce."""
    tolerated_failed_items: int | None = Field(default=None, ge=0)
    """The job still succeeds with this many failed items."""
    tolerated_failed_percent: float | None = Field(default=None, ge=0, le=100)
    """The same, as a share of the items. With neither, half may fail, or none with requireRows."""
    abort_others: bool = True
    """Abort the other workers when a range has no retry left and too many items have failed."""
    max_failed_runs: int | None = Field(default=None, ge=1)
    """Stop the job gracefully after this many failed runs."""
    stall_secs: float | None = Field(default=None, ge=0.001)
    """Stop a run that shows no progress for this long. By default it adapts to the worker, from 3 minutes up."""
    max_outage_secs: float = Field(default=1800, ge=0)
    """How long to wait when a worker that was working fails on everything."""

    match_field: str | None = None
    """The field of a row that names its item, with dots for nesting. By default the job finds it. none: no check."""
    require_rows: bool = False
    """An item that still has no row after its retries is a failed item."""
    keep_partial_runs: bool = False
    """For a worker that gives one row for an item: a run that dies or is stopped keeps the items with a row."""
    required_fields: list[str] | None = None
    """Fields of a row. A row in which one is missing, null or empty is set aside, and is no row of its item."""
    unique_by: list[str] | None = None
    """Fields of a row. Only the first row with each combination of their values is delivered."""
    attach_item_as: str | None = None
    """Put each row's item, as it came in, under this field of the row."""

    split_strategy: Literal['even', 'balanced'] = 'even'
    """With balanced, the default, the list is shuffled and shared out. With even, each worker gets one equal range."""
    batch_size: int | None = Field(default=None, ge=1)
    """The most items in one range."""
    min_workers: int = Field(default=1, ge=1)
    """Never back off below this many workers, however many runs fail."""
    desired_workers: int | None = Field(default=None, ge=1)
    """Begin with this many workers, and add more as runs prove healthy."""
    max_starts_per_minute: int | None = Field(default=None, ge=1)
    """The most worker starts in a minute, evenly spaced."""
    max_requests_per_minute: int | None = Field(default=None, ge=1)
    """A request rate for the whole job. Each worker gets its share in an input field of the same name."""

    max_requests_per_minute_per_host: float | None = Field(default=None, ge=0.001)
    """The most items that the job begins on one host in a minute, evenly spaced. For a function or its Actor."""
    respect_robots_txt: bool = False
    """Leave out what robots.txt disallows, and obey its Crawl-delay. For a function or a one-item command."""
    robots_user_agent: str | None = None
    """The name whose rules in robots.txt apply. The default is spawn-workers."""
    max_workers_per_host: int | None = Field(default=None, ge=1)
    """The most runs that hold items of one host at a time. Works with any worker."""
    max_cost_usd: float | None = Field(default=None, ge=0.0001)
    """The most that all workers together may spend. On Apify, the default is the cost limit of the job's own run."""
    dry_run: bool = False
    """Make every check and show the plan, but start nothing."""

    max_worker_memory_mbytes: int | None = Field(default=None, ge=128, le=32_768)
    """A run that ran out of memory may be tried again with more, up to this."""
    memory_sample_secs: float = Field(default=10, ge=0.1)
    """Time between two memory samples of a run."""
    leak_threshold_mb_per_1k: float = Field(default=50, ge=1, alias='leakThresholdMbPer1k')
    """Memory growth per 1,000 items that counts as a leak. From 40% of it, the verdict is watch."""

    fire_and_forget: bool = False
    """Start the workers, write OUTPUT and exit without waiting."""
    token: SecretStr | None = None
    """API token of another account, to use for the workers and the datasets."""

    @field_validator('required_fields', 'unique_by')
    @classmethod
    def _strip_field_names(cls, names: list[str] | None) -> list[str] | None:
        return names and [name.strip() for name in names]

    @field_validator('items_field')
    @classmethod
    def _none_in_any_case(cls, name: str) -> str:
        return NONE if name.lower() == NONE else name

    @field_validator('allowed_hosts')
    @classmethod
    def _as_hosts(cls, given: list[str] | None) -> list[str] | None:
        """Take hosts as people type them: with a scheme, a port, `www.` or `*.`, and several in one entry."""
        names = [name for each in given or () for name in re.findall(r'[^\s,]+', each)]
        hosts = {name: name if name == '*' else host_in(name.removeprefix('*').lstrip('.')) for name in names}
        if bad := next((name for name, host in hosts.items() if not host), None):
            raise ValueError(f'"{bad}" is no host. Give one such as shop.example, or * for any')
        return list(dict.fromkeys(hosts.values())) or None

    @classmethod
    def parse(cls, given: Any) -> Self:
        """Validate an input, or raise a `JobError` that names every field at fault."""
        if not isinstance(given or {}, dict):
            raise JobError('The input must be a JSON object, such as {"inputUrlsDatasetId": …, "workerActorId": …}.')
        try:
            settings = cls.model_validate(given or {})
        except ValidationError as error:
            raise JobError(' '.join(f'{_location(item["loc"])}: {item["msg"]}.' for item in error.errors())) from None
        problems = [*cls._missing(settings), *cls._bad_values(settings)]
        if items := settings.input_items:
            settings = settings.model_copy(update={'input_items': None, 'input_urls': items, 'plain_items': True})
        if problems := [*problems, *settings.with_recommended().conflicts()]:
            raise JobError(' '.join(problems))
        return settings

    def with_recommended(self) -> Self:
        """Return the settings with the recommended ones in place of those that are not set, as far as they can work."""
        if self.fire_and_forget:
            return self
        recommended: dict[str, Any] = {'split_strategy': 'balanced'}
        if self.exactly_once or 'output_mode' not in self.model_fields_set:
            recommended |= {'output_mode': 'exactlyOnce', 'max_retries': RETRIES, 'isolate_failures': True}
        return self.model_copy(update={name: recommended[name] for name in recommended.keys() - self.model_fields_set})

    def conflicts(self) -> list[str]:
        """Return a sentence for each pair of settings that cannot go together."""
        return [*self._output_conflicts(), *self._fire_and_forget_conflicts(), *self._host_conflicts()]

    @property
    def named_items_field(self) -> str | None:
        return None if self.items_field == NONE else self.items_field

    @property
    def exactly_once(self) -> bool:
        return not self.fire_and_forget and (self.output_mode == 'exactlyOnce' or self.named_items_field is not None)

    @property
    def whole_worker_input(self) -> dict[str, Any]:
        return self.worker_input | self.secret_worker_input

    @property
    def secrets(self) -> list[str]:
        """The texts of the input that must reach no log or record, the longest first."""
        return sorted({*filter(None, [self.other_token]), *secret_texts(self.secret_worker_input)}, key=len)[::-1]

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(self.tolerated_failed_items, self.tolerated_failed_percent)

    @property
    def matches_rows(self) -> bool:
        return (self.match_field or '').lower() != NONE

    @property
    def named_match_field(self) -> str | None:
        return self.match_field if self.matches_rows else None

    @property
    def other_token(self) -> str | None:
        """The API token that the input gives, to be used in place of the run's own."""
        secret = self.token or self.worker_options.token
        return secret.get_secret_value() if secret else None

    def with_receipts(self) -> Self:
        """Return the settings for a worker that always gives receipts: `exactlyOnce`, if the job waits for it."""
        return self if self.fire_and_forget else self.model_copy(update={'output_mode': 'exactlyOnce'})

    def worker_fields(self) -> dict[str, object]:
        """Return those of the `WORKER_FIELDS` that any kind of Actor may declare, if they are set."""
        values = {
            'wantsReceipts': self.exactly_once,
            'concurrency': self.concurrency,
            'itemTimeoutSecs': self.item_timeout_secs,
        }
        return {name: value for name, value in values.items() if value is not None}

    def warnings(self) -> Iterator[str]:
        known = [field.alias or name for name, field in type(self).model_fields.items()]
        for key in self.model_extra or {}:
            hint = ''.join(f' Did you mean {match}?' for match in difflib.get_close_matches(key, known, n=1))
            yield f'The input field {key} is unknown and was ignored.{hint}'
        for key in sorted((self.worker_options.model_extra or {}).keys() - _OPTIONS_OF_OLD_SDKS):
            yield f'{setting(f"workerOptions.{key}")} is unknown and was ignored.'

    def _missing(self) -> Iterator[str]:
        sources = {
            'inputUrls': self.input_urls,
            'inputItems': self.input_items,
            'inputFile': self.input_file,
            'inputUrlsDatasetId': self.input_urls_dataset_id,
        }
        given = [setting(name) for name, value in sources.items() if value]
        if not given:
            yield (
                f'No URLs were given: set {setting("inputUrlsDatasetId")}, {setting("inputUrls")} '
                f'or {setting("inputFile")}.'
            )
        if len(given) > 1:
            yield f'A job takes one list, but {" and ".join(given)} are set: clear all but one.'
        if not self.worker_actor_id and not self.worker_task_id:
            yield f'No worker was given: set {setting("workerActorId")} or {setting("workerTaskId")}.'

    def _bad_values(self) -> Iterator[str]:
        if self.worker_options.memory_mbytes not in (None, *MEMORY_SIZES):
            yield f'{setting("workerOptions.memoryMbytes")} must be a power of 2 from 128 to 32768, such as 1024.'
        if (token := self.other_token) and not (token.isascii() and token.isprintable()):
            yield f'{setting("token")} has characters that no API token has: copy it again from the Console.'
        if not self.min_workers <= (self.desired_workers or self.worker_count) <= self.worker_count:
            yield (
                f'{setting("minWorkers")}, {setting("desiredWorkers")} and {setting("workerCount")} must be in rising '
                'order: change one of them.'
            )
        if self.max_concurrency and (self.concurrency or 1) > self.max_concurrency:
            yield f'{setting("maxConcurrency")} is below {setting("concurrency")}, where the job starts: raise it.'
        for field, names in (('uniqueBy', self.unique_by), ('requiredFields', self.required_fields)):
            if not all(names or ()):
                yield f'{setting(field)} has a blank entry: give the name of a field, such as url.'

    def _output_conflicts(self) -> Iterator[str]:
        fix = f'set {setting("outputMode")} to exactlyOnce'
        if self.isolate_failures and not (self.exactly_once or self.fire_and_forget):
            yield f'{setting("isolateFailures")} runs items again, which would double rows: {fix}.'
        need_matching = {'requireRows': self.require_rows, 'attachItemAs': self.attach_item_as}
        need_rows = need_matching | {
            'matchField': self.named_match_field,
            'uniqueBy': self.unique_by,
            'requiredFields': self.required_fields,
            'maxDepth': self.max_depth is not None,
            'maxTotalItems': self.max_total_items,
        }
        if not self.exactly_once and (names := _those_set(need_rows)):
            if self.fire_and_forget:
                yield f'With {setting("fireAndForget")} the job never sees the rows: turn it off, or drop {names}.'
            else:
                yield f'With shared output the job never sees the rows: {fix}, or drop {names}.'
        if not self.matches_rows and (names := _those_set(need_matching | {'skipDone': self.skip_done})):
            yield f'{setting("matchField")} is none, so no row is matched to its item: clear it, or drop {names}.'

    def _fire_and_forget_conflicts(self) -> Iterator[str]:
        if not self.fire_and_forget:
            return
        need_watching = {
            f'{setting("outputMode")} exactlyOnce': self.output_mode == 'exactlyOnce',
            f'{setting("splitStrategy")} balanced': self.split_strategy == 'balanced',
            setting('maxRetries'): self.max_retries,
            setting('isolateFailures'): self.isolate_failures,
            setting('maxCostUsd'): self.max_cost_usd,
            setting('maxWorkerMemoryMbytes'): self.max_worker_memory_mbytes,
            setting('stallSecs'): self.stall_secs,
            setting('desiredWorkers'): self.desired_workers not in (None, self.worker_count),
        }
        if names := ', '.join(name for name, is_set in need_watching.items() if is_set):
            yield f'{setting("fireAndForget")} leaves nobody to watch the workers: turn it off, or drop {names}.'
        if self.named_items_field and self.output_dataset_id:
            yield (
                f'With {setting("fireAndForget")}, nobody copies the rows from the datasets of this Actor: '
                f'turn it off, or drop {setting("outputDatasetId")}.'
            )
        if self.max_workers_per_host and self.batch_size:
            yield (
                f'With {setting("fireAndForget")}, nobody is left to start the ranges that wait for their host: '
                f'drop {setting("batchSize")}.'
            )

    def _host_conflicts(self) -> Iterator[str]:
        limits = {
            'maxWorkersPerHost': self.max_workers_per_host,
            'maxRequestsPerMinutePerHost': self.max_requests_per_minute_per_host,
        }
        if self.robots_user_agent and not self.respect_robots_txt:
            yield f'{setting("robotsUserAgent")} needs {setting("respectRobotsTxt")}: set that too.'
        if not (self.robots_user_agent or '').isascii() or not (self.robots_user_agent or '').isprintable():
            yield f'{setting("robotsUserAgent")} may have only ASCII letters, digits and signs, as in shop-bot.'
        if self.plain_items and self.respect_robots_txt:
            yield f'Plain items have no host: drop {setting("respectRobotsTxt")}.'
        if self.plain_items and (names := _those_set(limits)):
            yield (
                f'Plain items have no host: drop {names}, and use {setting("workerCount")} or '
                f'{setting("maxRequestsPerMinute")}.'
            )


def is_path(name: str) -> bool:
    """Return whether a worker's name is that of a folder, and not of an Actor on Apify."""
    return bool(re.match(r'\.|/|~/|[A-Za-z]:[\\/]', name)) or '\\' in name or name.count('/') > 1


def _those_set(values: Mapping[str, object]) -> str:
    """Return the names of the settings that have a value, for a message."""
    return settings_list(name for name, value in values.items() if value)


def _location(path: Sequence[int | str]) -> str:
    """Return the name of the setting, or of the part of it, at which validation failed."""
    names = [part for part in path if isinstance(part, str)]
    entries = ''.join(f', entry {part + 1}' for part in path if isinstance(part, int))
    return setting('.'.join(names)) + entries if names else 'The input'
