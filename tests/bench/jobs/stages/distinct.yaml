params: {events: events.parquet, out: out.parquet}
stages:
  events: {type: read_file, path: "${events}"}
  result: {type: aggregate, input: events, keys: [region], columns: {customers: count_distinct(customer)}}
  out: {type: write_file, input: result, path: "${out}"}
