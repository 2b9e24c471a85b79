from: landing/customers/{date}.parquet
delivers: snapshots
kind: history
key: customer_id
max_updates: 10%  # a faulty export that rewrites a column is held, and opens no versions
