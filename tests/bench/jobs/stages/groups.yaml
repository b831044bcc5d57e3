params: {events: events.parquet, out: out.parquet}
stages:
  events: {type: read_file, path: "${events}"}
  result: {type: aggregate, input: events, keys: [customer], columns: {events: count(), total: sum(amount), latest: max(stamp)}}
  out: {type: write_file, input: result, path: "${out}"}
