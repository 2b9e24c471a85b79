for_each: [north, south]
description: The {name} brand's currencies, reloaded in full.
owner: payments-{name}
from: {connection: "{name}", table: currencies}
key: code
