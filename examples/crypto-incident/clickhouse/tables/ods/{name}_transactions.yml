for_each: [north, south]
description: The {name} brand's new transactions, with amounts in each currency's smallest unit.
owner: payments-{name}
from: {connection: "{name}", table: transactions, cursor: id}
key: id
