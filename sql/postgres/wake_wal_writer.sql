-- Selects a row if much WAL is still to be flushed. The transaction then has a number and no changes, so its commit does
-- not wait, and has the WAL writer flush all that came before it.
SELECT txid_current() WHERE pg_current_wal_insert_lsn() - pg_current_wal_flush_lsn() > 1024 * 1024
