params: {events: events.parquet, out: out.parquet}
stages:
  events: {type: read_file, path: "${events}"}
  result:
    type: transform
    input: events
    group_by: [customer]
    order_by: [stamp, id]
    variables:
      so_far: {type: bigint, initial: 0, value: so_far + quantity}
    set: {total: so_far}
  out: {type: write_file, input: result, path: "${out}"}
