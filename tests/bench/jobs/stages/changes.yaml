params: {events: events.parquet, later: later.parquet, out: out.parquet}
stages:
  events: {type: read_file, path: "${events}"}
  later: {type: read_file, path: "${later}"}
  result: {type: change_capture, before: events, after: later, keys: [id]}
  out: {type: write_file, input: result, path: "${out}"}
