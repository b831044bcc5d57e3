params: {events: events.csv, out: out.parquet}
stages:
  events:
    type: read_file
    path: ${events}
    columns: {id: bigint, customer: text, region: text, stamp: timestamp, amount: "decimal(12,2)", quantity: integer, note: text}
  out: {type: write_file, input: events, path: "${out}"}
