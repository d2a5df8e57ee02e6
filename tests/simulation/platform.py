"""The Apify API, simulated below apify-client, with lag, refusals and lost replies."""

import asyncio
import json
import math
import random
import re
from array import array
from collections import Counter
from dataclasses import dataclass, field

from spawn_workers import clock
from spawn_workers.runner.schema import MARK_FIELD
from spawn_workers.settings import WORKER_FIELDS

from .loop import EPOCH
from .wire import Refusal
from .world import Dataset, Run, Worker

BODY_BYTES_MAX = 9_437_184
OWN_STORE = 'own-store'


def number_in(text):
    return int(re.search(r'(\d+)/?(?:"|$)', text)[1])


def _as_list(rows):
    return rows if isinstance(rows, list) else [rows]


@dataclass
class Platform:
    worker: Worker = field(default_factory=Worker)
    dice: random.Random = field(default_factory=lambda: random.Random(0))
    latency_secs: float = 0.02
    count_lag_secs: float = 5
    read_lag_secs: float = 1
    list_lag_secs: float = 1
    cost_lag_secs: float = 0
    abort_secs: float = 1
    worker_timeout_secs: int = 0
    account_mbytes: int = 2**22
    account_runs: int = 10_000
    monthly_usd: float = 1e6
    gb_sec_usd: float = 0.2 / 3600
    start_usd: float = 0
    row_usd: float = 0
    item_usd: float = 0  # A second event that each row costs.
    start_event: str = 'actor-start'
    item_event: str = 'apify-default-dataset-item'
    own_cap_usd: float | None = None  # The cost limit that Apify gives a run that asks for none.
    tells_events: bool = True
    outage: tuple | None = None  # From when, until when, and whether workers 'crash', or meet a 'block' or a 'captcha'.
    has_prices: bool = False
    own_memory: object = lambda run: 1024
    asked_memory: object = lambda given: 1024  # What the account must have free for a start that names no memory.
    memory_ceiling: int = 32_768
    definition: dict = field(default_factory=dict)
    task_options: dict = field(default_factory=dict)
    actor: dict = field(default_factory=dict)
    task_input: dict = field(default_factory=dict)
    refusal_rate: float = 0
    loss_rate: float = 0
    odd_rate: float = 0
    keeps_user_agent: bool = True
    tells_limits: bool = True
    tells_cost: bool = True
    forbidden: tuple = ()  # Patterns of a method and a path.
    keeps_keys: bool = True  # Off for benchmarks, whose memory it would fill.

    def __post_init__(self):
        self.datasets, self.records, self.runs, self.live = {}, {}, {}, []
        self.done_counts = []  # Of each summary that was written.
        self.calls, self.refused_starts, self.on_start = Counter(), 0, lambda run: None
        self.has_blanks, self.seen = set(), set()
        self._ids, self.rows_pushed, self.loop = 0, 0, None
        self.own_dataset = self.dataset()

    def new_id(self):
        self._ids += 1
        return f'Id{self._ids:015}'

    def dataset(self, name=None, urls=0):
        made = Dataset(self.new_id(), name, urls)
        self.datasets[made.id] = made
        return made

    def record(self, key):
        return json.loads(self.records.get((OWN_STORE, key), 'null'))

    def workers(self):
        return [run for run in self.runs.values() if not run.is_foreign]

    def spent_usd(self):
        return sum(run.cost_usd() for run in self.workers())

    def outage_at(self, moment):
        return self.outage and self.outage[0] <= moment - EPOCH < self.outage[1] and self.outage[2]

    # The wire

    async def send(self, request):
        """A request that has left takes effect even if its sender is killed meanwhile."""
        self.loop = asyncio.get_running_loop()
        reply = self.loop.create_future()
        self.loop.call_later(self.latency_secs * self.dice.uniform(0.2, 0.8), self._arrive, request, reply)
        result = await reply
        if isinstance(result, Exception):
            raise result
        return result

    def _arrive(self, request, reply):
        def answer(result):
            self.loop.call_later(self.latency_secs / 2, lambda: reply.done() or reply.set_result(result))

        kind, *rest = request.path.split('/')
        self.calls[request.method, kind, *rest[1:2]] += 1
        run = self.runs.get(rest[0]) if 'waitForFinish' in request.params else None
        if self.dice.random() < self.refusal_rate:
            answer(Refusal(self.dice.choice([429, 500, 0]), 'refused', 'Refused'))
        elif run and not run.ended:
            timer = self.loop.call_later(request.params['waitForFinish'], lambda: (run.waiters.remove(wake), wake()))
            run.waiters.append(wake := lambda: (timer.cancel(), answer(self._serve(request, kind, rest))))
        else:
            answer(self._serve(request, kind, rest))

    def _serve(self, request, kind, rest):
        lost = self.dice.random() < self.loss_rate
        try:
            if len(request.body or b'') > BODY_BYTES_MAX:
                return Refusal(413, 'request-too-large', 'Too large')
            if any(re.fullmatch(each, f'{request.method} {request.path}') for each in self.forbidden):
                return Refusal(403, 'insufficient-permissions', 'Insufficient permissions')
            if lost and request.path.endswith('/items') and request.body and self.dice.random() < 0.3:
                rows = _as_list(json.loads(request.body))
                self._push(self._find(rest[0]), rows[: len(rows) // 2])
                return Refusal(500, 'half-done', 'Stored in part')
            result = getattr(self, '_' + kind.replace('-', '_'))(request, *rest)
        except Exception as error:  # noqa: BLE001 - the sender raises it
            return error
        if lost:
            return Refusal(self.dice.choice([502, 0]), 'lost', 'The reply was lost')
        return result if isinstance(result, bytes) else json.dumps({'data': result}).encode()

    # Routes

    def _users(self, request, _me, what=None):
        if not what:
            return {'id': 'me'}
        if not self.tells_limits:
            raise Refusal(403, 'insufficient-permissions', 'No')
        return {
            'limits': {
                'maxActorMemoryGbytes': self.account_mbytes / 1024,
                'maxConcurrentActorJobs': self.account_runs,
                'maxMonthlyUsageUsd': self.monthly_usd,
            },
            'current': {
                'actorMemoryGbytes': self._mbytes_used() / 1024,
                'activeActorJobCount': len(self.live) + 1,
                'monthlyUsageUsd': self.spent_usd() if self.monthly_usd < 1e6 else 0,
            },
        }

    def _mbytes_used(self):
        return 256 + sum(run.memory for run in self.live)

    def _actor_builds(self, request, _id):
        fields = self.worker.fields | {'maxRequestsPerMinute': {'type': 'integer'}}
        if self.worker.receipts in ('actor', 'runner'):
            fields['wantsReceipts'] = {'type': 'boolean'}
        if self.worker.receipts == 'runner':
            fields |= {name: {} for name in (MARK_FIELD, *WORKER_FIELDS)}
        if inline := self.worker.inline:
            fields[inline] = {'type': 'array', 'editor': 'requestListSources'} | fields.get(inline, {})
        schema = {'type': 'object', 'properties': fields, 'additionalProperties': not self.worker.strict}
        return {'actorDefinition': {'input': schema} | self.definition}

    def _actor_tasks(self, request, id_, what=None):
        if id_ != 'task':
            raise Refusal(404, 'record-not-found', 'Not found')
        if what == 'input':
            return json.dumps(self.task_input).encode()
        task = {'id': 'task', 'name': 'task', 'actId': 'worker', 'options': self.task_options}
        return self._actors(request, 'worker', what) if what else task

    def _actors(self, request, id_, what=None):
        if id_ != 'worker':
            raise Refusal(404, 'record-not-found', 'Not found')
        if what == 'runs':
            return self._start(request) if request.method == 'POST' else self._list(request.params)
        return {
            'id': 'worker',
            'name': 'worker',
            'userId': 'me',
            'defaultRunOptions': {'build': 'latest', 'memoryMbytes': 1024, 'timeoutSecs': self.worker_timeout_secs},
            'taggedBuilds': {'latest': {'buildId': 'build', 'buildNumber': '0.1.7'}},
            'pricingInfos': self._pricing(),
        } | self.actor

    def _pricing(self):
        prices = {self.start_event: self.start_usd, 'result': self.row_usd, self.item_event: self.item_usd}
        events = {name: {'eventPriceUsd': usd} for name, usd in prices.items()}
        pricing = {'pricingModel': 'PAY_PER_EVENT', 'pricingPerEvent': {'actorChargeEvents': events}}
        return [pricing] if self.row_usd else []

    def _list(self, params):
        listed = [run for run in self.runs.values() if run.began <= clock.now() - self.list_lag_secs]
        page = [run for run in reversed(listed) if not run.has_vanished][params.get('offset', 0) :][: params['limit']]
        return {'items': [{'id': r.id, 'startedAt': clock.iso(r.began), 'usageTotalUsd': self._cost(r)} for r in page]}

    def _start(self, request):
        given = json.loads(request.body)
        memory = int(request.params.get('memory') or self.asked_memory(given))
        if self._mbytes_used() + memory > self.account_mbytes or len(self.live) + 2 > self.account_runs:
            self.refused_starts += 1
            raise Refusal(402, 'actor-memory-limit-exceeded', 'No room')
        self._check_items(given)
        run = self.add_run(given, request.params)
        run.user_agent = request.user_agent if self.keeps_user_agent else None
        self.on_start(run)
        return self._run_object(run)

    def _check_items(self, given):
        rules, items = self.worker.fields.get(self.worker.inline, {}), given.get(self.worker.inline, ())
        repeats = rules.get('uniqueItems') and len({json.dumps(item) for item in items}) < len(items)
        if repeats or not rules.get('minItems', 0) <= len(items) <= rules.get('maxItems', math.inf):
            raise Refusal(400, 'invalid-input', f'Field input.{self.worker.inline} is not valid')

    def add_run(self, given, options, *, foreign=False):
        own = self.dataset()
        if self.worker.inline:
            names, output = (item if isinstance(item, str) else item['url'] for item in given[self.worker.inline]), own
        else:
            rows = self._find(given['inputDatasetId']).read(given['offset'], given['limit'], self.read_lag_secs)
            names = (row.decode() for row in rows if row != b'{}')
            output = own if foreign else self._find(given['outputDatasetId'])
        run = Run(self, given, array('i', map(number_in, names)), output, options)
        run.default_dataset, run.is_foreign = own, foreign
        self.runs[run.id] = run
        self.records[run.store_id, 'INPUT'] = json.dumps({'filledIn': 1} | given).encode()
        self.live.append(run)
        run.begin()
        return run

    def _cost(self, run):
        return run.cost_usd(self.cost_lag_secs) if self.tells_cost else None

    def _run_object(self, run):
        if self.worker.talks and not run.ended:
            run.write_rows()
        size = int(run.memory_mb() * 2**20)
        whole = {
            'id': run.id,
            'actId': 'worker',
            'status': run.status,
            'statusMessage': run.status_message() if self.worker.talks else None,
            'exitCode': run.exit_code,
            'startedAt': clock.iso(run.began),
            'finishedAt': run.ended and clock.iso(run.ended),
            'meta': {'userAgent': run.user_agent},
            'options': {'memoryMbytes': run.memory, 'maxTotalChargeUsd': run.cap_usd},
            'stats': {'memCurrentBytes': 0 if run.ended else size, 'memMaxBytes': size, 'cpuAvgUsage': 5},
            'usageTotalUsd': self._cost(run),
            'defaultDatasetId': run.default_dataset.id,
            'defaultKeyValueStoreId': run.store_id,
        }
        if self.row_usd and self.tells_events:
            share = run.charged_share(self.cost_lag_secs)
            rows = int(run.rows * share)
            counts = {self.start_event: int(share > 0), 'result': rows, self.item_event: rows}
            whole |= {'pricingInfo': self._pricing()[0], 'chargedEventCounts': counts}
        if self.odd_rate and self.dice.random() < self.odd_rate:
            odd = [{'stats': None}, {'stats': {'memCurrentBytes': 'n/a'}}, {'options': None, 'startedAt': 'soon'}]
            whole |= self.dice.choice(odd if run.ended else [*odd, {'status': 'WARMING-UP'}])
        return whole

    def _actor_runs(self, request, id_, what=None):
        run = self.runs.get(id_)
        if not run or run.has_vanished:
            raise Refusal(404, 'record-not-found', 'Not found')
        if what == 'log':
            return run.log().encode()
        if what == 'abort':
            run.abort()
        return self._run_object(run)

    def _find(self, name):
        named = (each for each in self.datasets.values() if f'~{each.name}' == name)
        if found := next(named, None) if name.startswith('~') else self.datasets.get(name):
            return found
        raise Refusal(404, 'record-not-found', 'Not found')

    def _push(self, dataset, rows):
        self.rows_pushed += len(rows)
        dataset.add([json.dumps(row, separators=(',', ':')).encode() for row in rows], clock.now())

    def _datasets(self, request, name=None, items=None):
        if not name:
            wanted = request.params.get('name')
            existing = (each for each in self.datasets.values() if each.name == wanted)
            return {'id': ((wanted and next(existing, None)) or self.dataset(wanted)).id}
        dataset = self._find(name)
        if request.method == 'DELETE':
            del self.datasets[dataset.id]
        elif request.method == 'POST':
            self._push(dataset, _as_list(json.loads(request.body)))
        elif items:
            rows = dataset.read(request.params['offset'], request.params['limit'], self.read_lag_secs)
            return b''.join(row + b'\n' for row in rows)
        count = dataset.length(self.count_lag_secs)
        clean = count - dataset.rows[: count - dataset.urls].count(b'{}') if name in self.has_blanks else count
        return {'id': dataset.id, 'userId': 'me', 'itemCount': count, 'cleanItemCount': clean}

    def _key_value_stores(self, request, store_id, _what, key=None):
        if not key:
            return {'items': [{'key': key} for store, key in self.records if store == store_id]}
        if request.method == 'PUT':
            self.records[store_id, key] = request.body
            self.done_counts += [json.loads(request.body)['items']['done']] if key == 'SUMMARY' else []
        if key == 'SDK_CRAWLER_STATISTICS_0' and self.worker.reports_problems:
            return next(run for run in self.runs.values() if run.store_id == store_id).saved_statistics()
        if (store_id, key) not in self.records:
            raise Refusal(404, 'record-not-found', 'Not found')
        return self.records[store_id, key]
