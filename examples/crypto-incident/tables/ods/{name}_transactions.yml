for_each: [north, south]
description: The {name} brand's new transactions, with amounts in each currency's smallest unit.
owner: payments-{name}
from: landing/{name}/transactions/{date}.csv
kind: upsert
key: id
