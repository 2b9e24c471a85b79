"""Empty warehouses on the servers that scripts/trino and scripts/emulator start."""
