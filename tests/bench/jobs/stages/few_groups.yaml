params: {events: events.csv, out: out.parquet}
stages:
  events:
    type: read_file
    path: ${events}
    columns: {id: bigint, customer: text, region: text, stamp: timestamp, amount: "decimal(12,2)", quantity: integer, note: text}
  result: {type: aggregate, input: events, keys: [region], columns: {events: count(), total: sum(amount), earliest: min(stamp)}}
  out: {type: write_file, input: result, path: "${out}"}
