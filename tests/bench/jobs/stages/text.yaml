params: {events: events.parquet, out: out.parquet}
stages:
  events: {type: read_file, path: "${events}"}
  result:
    type: transform
    input: events
    columns:
      id: id
      region: UpCase(region)
      note: RegexReplace(note, '[0-9]+', 'N')
      day: TimestampToString(stamp, '%dd.%mm.%yyyy')
      size: if quantity < 10 then 'small' else if quantity < 50 then 'medium' else 'large'
  out: {type: write_file, input: result, path: "${out}"}
