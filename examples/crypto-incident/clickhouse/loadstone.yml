warehouse: chdb:///warehouse   # or clickhouse://USER:PASSWORD@HOST
connections:
  north: ${NORTH_URL}
  south: ${SOUTH_URL}
