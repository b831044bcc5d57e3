params: {events: events.parquet, out: out.parquet}
stages:
  events: {type: read_file, path: "${events}"}
  result: {type: remove_duplicates, input: events, keys: [customer], order_by: [stamp, id], keep: last}
  out: {type: write_file, input: result, path: "${out}"}
