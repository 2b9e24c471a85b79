for_each: [north, south]
description: The {name} brand's currencies, reloaded in full.
owner: payments-{name}
from: landing/{name}/currencies/{date}.csv
key: code
