params: {events: events.parquet, customers: customers.parquet, out: out.parquet}
stages:
  events: {type: read_file, path: "${events}"}
  customers: {type: read_file, path: "${customers}"}
  result:
    type: lookup
    input: events
    references:
      - {input: customers, keys: {customer: customer}, on_missing: continue}
  out: {type: write_file, input: result, path: "${out}"}
