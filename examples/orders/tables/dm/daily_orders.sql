/*---
description: Orders by day, by the segment on that day, and by current status.
key: [day, segment, status]
checks:
  - fresh: {stg.orders: 1 day, dds.customers: 1 day}
---*/
select cast(created_at as date) as day, segment, status, count(*) as orders, sum(amount) as amount
from dds.orders
group by 1, 2, 3
