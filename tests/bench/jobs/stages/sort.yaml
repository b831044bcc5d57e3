params: {events: events.parquet, out: out.parquet}
stages:
  events: {type: read_file, path: "${events}"}
  result: {type: sort, input: events, keys: [customer, stamp, id]}
  out: {type: write_file, input: result, path: "${out}"}
