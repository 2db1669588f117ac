-- A ledger of format 2, from a queue that has since been replaced. Later versions must read it, so
-- never change it. Each file holds "pinned"; relays a and b have filed one, and only a another.
PRAGMA user_version = 2;
CREATE TABLE files (path BLOB PRIMARY KEY, size INTEGER, mode INTEGER, mtime INTEGER,
    ctime INTEGER, version INTEGER, checksum INTEGER, state INTEGER, seq INTEGER, time INTEGER,
    gone INTEGER, identity INTEGER DEFAULT 0, since INTEGER DEFAULT 0, ask INTEGER DEFAULT 0,
    safe INTEGER DEFAULT 0, stuck INTEGER DEFAULT 0, hashes BLOB, receipts BLOB,
    cut INTEGER DEFAULT 0, first_seq INTEGER DEFAULT 0, durable INTEGER DEFAULT 0) WITHOUT ROWID;
CREATE INDEX queued ON files (seq) WHERE state = 2;
CREATE INDEX removable ON files (time) WHERE state = 3 AND safe;
CREATE INDEX unsafe ON files (since)
    WHERE safe = 0 AND gone = 0 AND version > 0 AND state BETWEEN 2 AND 4;
CREATE INDEX asked ON files (ask)
    WHERE safe = 0 AND gone = 0 AND version > 0 AND state BETWEEN 2 AND 4 AND state > 2;
CREATE INDEX stuck ON files (since)
    WHERE stuck AND safe = 0 AND gone = 0 AND version > 0 AND state BETWEEN 2 AND 4;
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE resends (path BLOB PRIMARY KEY) WITHOUT ROWID;

INSERT INTO facts VALUES ('queue', X'000102030405060708090a0b0c0d0e0f'), ('durable', 9),
    ('began', 1000000050000000), ('scanned', 1000000060000000), ('pruned', 1000000060000000),
    ('receipts', 1000000060000000), ('removing', 0);
INSERT INTO files VALUES
    (CAST('intended' AS BLOB), 6, 420, 1000000000000000000, 0, 1000000000000001,
        0, 1, 0, 0, 0, 171, 1000000055000000, 0, 0, 0, X'', X'', 4096, 9, 4096),
    (CAST('safe' AS BLOB), 6, 420, 1000000000000000000, 0, 1000000000000002,
        -8913717909547348198, 3, 8, 1000000060000000, 0, 172, 1000000055000000, 0, 1, 0,
        X'000102030405060708090a0b0c0d0e0f3fab5c181bd28a09b64397df76ae2bfaf1eac182979b5fdb7a342858004f36af',
        X'6161616161616161616161616161616100075aa87e8d03000061006262626262626262626262626262626200075aa87e8d0300006200', 0, 0, 0),
    (CAST('short' AS BLOB), 6, 420, 1000000000000000000, 0, 1000000000000003,
        -8913717909547348198, 3, 9, 1000000060000000, 0, 173, 1000000055000000, 1000000063000000, 0, 0,
        X'000102030405060708090a0b0c0d0e0f3fab5c181bd28a09b64397df76ae2bfaf1eac182979b5fdb7a342858004f36af',
        X'6161616161616161616161616161616100075aa87e8d0300006100', 0, 0, 0);
