params: {events: events.parquet, out: out.parquet}
stages:
  events: {type: read_file, path: "${events}"}
  out: {type: write_file, input: events, path: "${out}"}
