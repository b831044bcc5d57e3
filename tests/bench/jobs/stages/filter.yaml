params: {events: events.parquet, out: out.parquet}
stages:
  events: {type: read_file, path: "${events}"}
  result: {type: filter, input: events, where: "region = 'Malmö' and quantity > 95"}
  out: {type: write_file, input: result, path: "${out}"}
