-- A database of format 1, as version 0.1.0 wrote it.
BEGIN TRANSACTION;
CREATE TABLE items (
    storage_id TEXT NOT NULL REFERENCES storages ON DELETE CASCADE,
    position INTEGER NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (storage_id, position)
);
INSERT INTO "items" VALUES('hZTj74Fid5Z9dlKvx',0,'{"n": 1}');
INSERT INTO "items" VALUES('hZTj74Fid5Z9dlKvx',1,'{"n": 2}');
CREATE TABLE records (
    storage_id TEXT NOT NULL REFERENCES storages ON DELETE CASCADE,
    key TEXT NOT NULL,
    content_type TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (storage_id, key)
);
INSERT INTO "records" VALUES('DcrmJ3RwoxleM5gdF','INPUT','application/json; charset=utf-8',X'7B226E223A20317D');
CREATE TABLE requests (
    storage_id TEXT NOT NULL REFERENCES storages ON DELETE CASCADE,
    id TEXT NOT NULL,
    position INTEGER NOT NULL,
    handled INTEGER NOT NULL,
    locked_until TEXT NOT NULL DEFAULT '',
    lock_client TEXT,
    lock_run_id TEXT,
    json TEXT NOT NULL,
    PRIMARY KEY (storage_id, id)
);
INSERT INTO "requests" VALUES('4qFQdKjejuOyU6sq7','TqFAWIFQdzzjqs5',1798269797009191971,0,'',NULL,NULL,'{"method": "GET", "retryCount": 0, "uniqueKey": "home", "url": "http://shop.test/", "headers": {}, "id": "TqFAWIFQdzzjqs5"}');
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    actor_id TEXT NOT NULL,
    status TEXT NOT NULL,
    started_at TEXT NOT NULL,
    json TEXT NOT NULL
);
INSERT INTO "runs" VALUES('PozPlka3ELSQFTUkY','1a615afe6455f3804','SUCCEEDED','2026-12-26T07:23:17.508Z','{"id": "PozPlka3ELSQFTUkY", "actId": "1a615afe6455f3804", "userId": "LocalUser00000000", "status": "SUCCEEDED", "startedAt": "2026-12-26T07:23:17.508Z", "finishedAt": "2026-12-26T07:23:18.202Z", "buildId": "f55fd9990a1a9a3d3", "buildNumber": "0.1.1", "meta": {"origin": "API", "userAgent": "ApifyClient/3.4.0 (linux; Python/3.11.7); isAtHome/false"}, "options": {"build": "latest", "timeoutSecs": 0, "memoryMbytes": 1024, "diskMbytes": 2048, "maxItems": null, "maxTotalChargeUsd": null}, "stats": {"inputBodyLen": 8, "runTimeSecs": 0.692, "computeUnits": 0.00019233703027768772, "memCurrentBytes": 0, "memAvgBytes": 0, "memMaxBytes": 0, "cpuCurrentUsage": 0, "cpuAvgUsage": 0, "cpuMaxUsage": 0, "durationMillis": 692}, "usageTotalUsd": 0, "defaultDatasetId": "4TQQK8DF1miAnb2uf", "defaultKeyValueStoreId": "DcrmJ3RwoxleM5gdF", "defaultRequestQueueId": "4qFQdKjejuOyU6sq7", "exitCode": 0}');
CREATE TABLE storages (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT COLLATE NOCASE,
    created_at TEXT NOT NULL,
    modified_at TEXT NOT NULL,
    total_count INTEGER NOT NULL DEFAULT 0,
    clean_count INTEGER NOT NULL DEFAULT 0,
    handled_count INTEGER NOT NULL DEFAULT 0,
    UNIQUE (kind, name)
);
INSERT INTO "storages" VALUES('4TQQK8DF1miAnb2uf','datasets',NULL,'2026-12-26T07:23:17.509Z','2026-12-26T07:23:17.509Z',0,0,0);
INSERT INTO "storages" VALUES('DcrmJ3RwoxleM5gdF','key-value-stores',NULL,'2026-12-26T07:23:17.509Z','2026-12-26T07:23:17.509Z',0,0,0);
INSERT INTO "storages" VALUES('4qFQdKjejuOyU6sq7','request-queues',NULL,'2026-12-26T07:23:17.509Z','2026-12-26T07:23:18.324Z',1,0,0);
INSERT INTO "storages" VALUES('hZTj74Fid5Z9dlKvx','datasets','rows','2026-12-26T07:23:18.284Z','2026-12-26T07:23:18.310Z',2,2,0);
CREATE INDEX requests_in_order ON requests (storage_id, handled, position);
CREATE INDEX requests_locked ON requests (lock_run_id) WHERE lock_run_id IS NOT NULL;
COMMIT;
PRAGMA user_version = 1;
