"""Writes whole.parquet, whose pages have checksums and hold their numbers as they are."""

import pyarrow
from pyarrow import parquet

table = pyarrow.table({"amount": [1, 0x1122334455, 0x7F00000000]})
parquet.write_table(table, "whole.parquet", compression="none", use_dictionary=False, write_page_checksum=True)
