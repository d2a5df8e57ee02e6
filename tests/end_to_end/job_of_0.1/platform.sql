BEGIN TRANSACTION;
CREATE TABLE items (
    storage_id TEXT NOT NULL REFERENCES storages ON DELETE CASCADE,
    position INTEGER NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (storage_id, position)
);
INSERT INTO "items" VALUES('iZl7Zt0f5ryTHB8KX',0,'{"url":"http://127.0.0.1/0"}');
INSERT INTO "items" VALUES('iZl7Zt0f5ryTHB8KX',1,'{"url":"http://127.0.0.1/1"}');
INSERT INTO "items" VALUES('iZl7Zt0f5ryTHB8KX',2,'{"url":"http://127.0.0.1/2"}');
INSERT INTO "items" VALUES('iZl7Zt0f5ryTHB8KX',3,'{"url":"http://127.0.0.1/3"}');
INSERT INTO "items" VALUES('iZl7Zt0f5ryTHB8KX',4,'{"url":"http://127.0.0.1/4"}');
INSERT INTO "items" VALUES('iZl7Zt0f5ryTHB8KX',5,'{"url":"http://127.0.0.1/slow"}');
INSERT INTO "items" VALUES('iZl7Zt0f5ryTHB8KX',6,'{"url":"http://127.0.0.1/6"}');
INSERT INTO "items" VALUES('iZl7Zt0f5ryTHB8KX',7,'{"url":"http://127.0.0.1/7"}');
INSERT INTO "items" VALUES('QdGyrn8r3LrHcoDwt',0,'{"url": "http://127.0.0.1/0"}');
INSERT INTO "items" VALUES('QdGyrn8r3LrHcoDwt',1,'{"url": "http://127.0.0.1/1"}');
INSERT INTO "items" VALUES('bwebW0fyDTZgPqaSQ',0,'{"url": "http://127.0.0.1/0"}');
INSERT INTO "items" VALUES('bwebW0fyDTZgPqaSQ',1,'{"url": "http://127.0.0.1/1"}');
INSERT INTO "items" VALUES('V9k5FgjDNd3gP5Tb6',0,'{"url": "http://127.0.0.1/2"}');
INSERT INTO "items" VALUES('V9k5FgjDNd3gP5Tb6',1,'{"url": "http://127.0.0.1/3"}');
INSERT INTO "items" VALUES('bwebW0fyDTZgPqaSQ',2,'{"url": "http://127.0.0.1/2"}');
INSERT INTO "items" VALUES('bwebW0fyDTZgPqaSQ',3,'{"url": "http://127.0.0.1/3"}');
INSERT INTO "items" VALUES('vyVQSnlKX7exmIKwG',0,'{"url": "http://127.0.0.1/4"}');
CREATE TABLE records (
    storage_id TEXT NOT NULL REFERENCES storages ON DELETE CASCADE,
    key TEXT NOT NULL,
    content_type TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (storage_id, key)
);
INSERT INTO "records" VALUES('bcUd9u0YxUJo0g6tQ','INPUT','application/json; charset=utf-8',X'7B226F6666736574223A302C226C696D6974223A322C22696E707574446174617365744964223A22695A6C375A743066357279544842384B58222C226F7574707574446174617365744964223A2251644779726E3872334C7248636F447774222C22776F726B65724964223A312C22706172656E7452756E4964223A6E756C6C2C226973576F726B6572223A747275652C22656D70747944617461736574223A66616C73652C22737061776E576F726B657273417474656D7074223A22737061776E2D776F726B6572732F376330633063326435613964613037662D31227D');
INSERT INTO "records" VALUES('UzqWTr2Zvc2n7PJa9','INPUT','application/json; charset=utf-8',X'7B226F6666736574223A322C226C696D6974223A322C22696E707574446174617365744964223A22695A6C375A743066357279544842384B58222C226F7574707574446174617365744964223A2256396B3546676A444E6433675035546236222C22776F726B65724964223A322C22706172656E7452756E4964223A6E756C6C2C226973576F726B6572223A747275652C22656D70747944617461736574223A66616C73652C22737061776E576F726B657273417474656D7074223A22737061776E2D776F726B6572732F376330633063326435613964613037662D32227D');
INSERT INTO "records" VALUES('hp7lO1jrpw6aB21oN','INPUT','application/json; charset=utf-8',X'7B226F6666736574223A342C226C696D6974223A322C22696E707574446174617365744964223A22695A6C375A743066357279544842384B58222C226F7574707574446174617365744964223A2276795651536E6C4B583765786D494B7747222C22776F726B65724964223A332C22706172656E7452756E4964223A6E756C6C2C226973576F726B6572223A747275652C22656D70747944617461736574223A66616C73652C22737061776E576F726B657273417474656D7074223A22737061776E2D776F726B6572732F376330633063326435613964613037662D33227D');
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
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    actor_id TEXT NOT NULL,
    status TEXT NOT NULL,
    started_at TEXT NOT NULL,
    json TEXT NOT NULL
);
INSERT INTO "runs" VALUES('PfWNtGI2fsTOf9N86','4d52eb26cc27a483b','SUCCEEDED','2026-12-26T07:14:41.461Z','{"id": "PfWNtGI2fsTOf9N86", "actId": "4d52eb26cc27a483b", "userId": "LocalUser00000000", "status": "SUCCEEDED", "startedAt": "2026-12-26T07:14:41.461Z", "finishedAt": "2026-12-26T07:14:41.637Z", "buildId": "b4fe05425bf87707f", "buildNumber": "0.1.1", "meta": {"origin": "API", "userAgent": "spawn-workers/7c0c0c2d5a9da07f-1"}, "options": {"build": "0.1.1", "timeoutSecs": 0, "memoryMbytes": 1024, "diskMbytes": 2048, "maxItems": null, "maxTotalChargeUsd": null}, "stats": {"inputBodyLen": 223, "runTimeSecs": 0.176, "computeUnits": 4.878348388887035e-05, "memCurrentBytes": 0, "memAvgBytes": 6583296, "memMaxBytes": 6583296, "cpuCurrentUsage": 0, "cpuAvgUsage": 16.94530624506466, "cpuMaxUsage": 16.94530624506466, "durationMillis": 176}, "usageTotalUsd": 0, "defaultDatasetId": "1Us50wGI747c6ANgU", "defaultKeyValueStoreId": "bcUd9u0YxUJo0g6tQ", "defaultRequestQueueId": "nGs5EDsVOwjUCV4qh", "exitCode": 0}');
INSERT INTO "runs" VALUES('93D0KDbGlZKMVkXua','4d52eb26cc27a483b','SUCCEEDED','2026-12-26T07:14:41.643Z','{"id": "93D0KDbGlZKMVkXua", "actId": "4d52eb26cc27a483b", "userId": "LocalUser00000000", "status": "SUCCEEDED", "startedAt": "2026-12-26T07:14:41.643Z", "finishedAt": "2026-12-26T07:14:41.800Z", "buildId": "b4fe05425bf87707f", "buildNumber": "0.1.1", "meta": {"origin": "API", "userAgent": "spawn-workers/7c0c0c2d5a9da07f-2"}, "options": {"build": "0.1.1", "timeoutSecs": 0, "memoryMbytes": 1024, "diskMbytes": 2048, "maxItems": null, "maxTotalChargeUsd": null}, "stats": {"inputBodyLen": 223, "runTimeSecs": 0.157, "computeUnits": 4.365449944442743e-05, "memCurrentBytes": 0, "memAvgBytes": 0, "memMaxBytes": 0, "cpuCurrentUsage": 0, "cpuAvgUsage": 0, "cpuMaxUsage": 0, "durationMillis": 157}, "usageTotalUsd": 0, "defaultDatasetId": "DYHV3NKki0UjJpcex", "defaultKeyValueStoreId": "UzqWTr2Zvc2n7PJa9", "defaultRequestQueueId": "eJWoZsbdqvKop0llC", "exitCode": 0}');
INSERT INTO "runs" VALUES('TfZyfSxRE1klzhmC7','4d52eb26cc27a483b','RUNNING','2026-12-26T07:14:41.807Z','{"id": "TfZyfSxRE1klzhmC7", "actId": "4d52eb26cc27a483b", "userId": "LocalUser00000000", "status": "RUNNING", "startedAt": "2026-12-26T07:14:41.807Z", "finishedAt": null, "buildId": "b4fe05425bf87707f", "buildNumber": "0.1.1", "meta": {"origin": "API", "userAgent": "spawn-workers/7c0c0c2d5a9da07f-3"}, "options": {"build": "0.1.1", "timeoutSecs": 0, "memoryMbytes": 1024, "diskMbytes": 2048, "maxItems": null, "maxTotalChargeUsd": null}, "stats": {"inputBodyLen": 223, "runTimeSecs": 2.43, "computeUnits": 0.0006749275052777648, "memCurrentBytes": 10595328, "memAvgBytes": 10537853, "memMaxBytes": 10722304, "cpuCurrentUsage": 0.0, "cpuAvgUsage": 2.880985818163594, "cpuMaxUsage": 5.964940250739644, "durationMillis": 2430}, "usageTotalUsd": 0, "defaultDatasetId": "zAngwf05HCUzvzUgh", "defaultKeyValueStoreId": "hp7lO1jrpw6aB21oN", "defaultRequestQueueId": "OkaV1rgVRJHjxGzky"}');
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
INSERT INTO "storages" VALUES('iZl7Zt0f5ryTHB8KX','datasets',NULL,'2026-12-26T07:14:41.368Z','2026-12-26T07:14:41.375Z',8,8,0);
INSERT INTO "storages" VALUES('bwebW0fyDTZgPqaSQ','datasets',NULL,'2026-12-26T07:14:41.380Z','2026-12-26T07:14:41.813Z',4,4,0);
INSERT INTO "storages" VALUES('QdGyrn8r3LrHcoDwt','datasets',NULL,'2026-12-26T07:14:41.457Z','2026-12-26T07:14:41.613Z',2,2,0);
INSERT INTO "storages" VALUES('1Us50wGI747c6ANgU','datasets',NULL,'2026-12-26T07:14:41.461Z','2026-12-26T07:14:41.461Z',0,0,0);
INSERT INTO "storages" VALUES('bcUd9u0YxUJo0g6tQ','key-value-stores',NULL,'2026-12-26T07:14:41.461Z','2026-12-26T07:14:41.461Z',0,0,0);
INSERT INTO "storages" VALUES('nGs5EDsVOwjUCV4qh','request-queues',NULL,'2026-12-26T07:14:41.461Z','2026-12-26T07:14:41.461Z',0,0,0);
INSERT INTO "storages" VALUES('V9k5FgjDNd3gP5Tb6','datasets',NULL,'2026-12-26T07:14:41.641Z','2026-12-26T07:14:41.760Z',2,2,0);
INSERT INTO "storages" VALUES('DYHV3NKki0UjJpcex','datasets',NULL,'2026-12-26T07:14:41.643Z','2026-12-26T07:14:41.643Z',0,0,0);
INSERT INTO "storages" VALUES('UzqWTr2Zvc2n7PJa9','key-value-stores',NULL,'2026-12-26T07:14:41.643Z','2026-12-26T07:14:41.643Z',0,0,0);
INSERT INTO "storages" VALUES('eJWoZsbdqvKop0llC','request-queues',NULL,'2026-12-26T07:14:41.643Z','2026-12-26T07:14:41.643Z',0,0,0);
INSERT INTO "storages" VALUES('vyVQSnlKX7exmIKwG','datasets',NULL,'2026-12-26T07:14:41.803Z','2026-12-26T07:14:42.099Z',1,1,0);
INSERT INTO "storages" VALUES('zAngwf05HCUzvzUgh','datasets',NULL,'2026-12-26T07:14:41.807Z','2026-12-26T07:14:41.807Z',0,0,0);
INSERT INTO "storages" VALUES('hp7lO1jrpw6aB21oN','key-value-stores',NULL,'2026-12-26T07:14:41.807Z','2026-12-26T07:14:41.807Z',0,0,0);
INSERT INTO "storages" VALUES('OkaV1rgVRJHjxGzky','request-queues',NULL,'2026-12-26T07:14:41.807Z','2026-12-26T07:14:41.807Z',0,0,0);
CREATE INDEX requests_in_order ON requests (storage_id, handled, position);
CREATE INDEX requests_locked ON requests (lock_run_id) WHERE lock_run_id IS NOT NULL;
COMMIT;
PRAGMA user_version = 1;
