params: {events: events.parquet, customers: customers.parquet, out: out.parquet}
stages:
  events: {type: read_file, path: "${events}"}
  customers: {type: read_file, path: "${customers}"}
  joined: {type: join, inputs: [events, customers], keys: [customer]}
  result: {type: aggregate, input: joined, keys: [segment], columns: {events: count(), total: sum(amount)}}
  out: {type: write_file, input: result, path: "${out}"}
