/*---
description: Each transaction in euros, as it was first worked out.
owner: analytics
kind: upsert
key: id
mutable: []
checks:
  - not_null: [eur]
---*/
select t.id, t.day, t.code,
    cast(round(cast(t.amount as decimal(28, 7)) * t.rate / cast(power(10, c.decimals) as bigint), 7) as decimal(28, 7)) as eur
from ods.north_transactions t
left join ods.north_currencies c on c.code = t.code
