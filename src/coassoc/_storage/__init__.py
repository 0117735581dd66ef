"""The stored form of results: slots, records, checksums, migrations and transactions."""
