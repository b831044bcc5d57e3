params: {events: events.parquet, out: out.parquet}
stages:
  events: {type: read_file, path: "${events}"}
  sorted: {type: sort, input: events, keys: [amount desc nulls last, id]}
  result: {type: head, input: sorted, count: 10}
  out: {type: write_file, input: result, path: "${out}"}
