engine_sources += files(
  'decimal.c',
  'decode.c',
  'decode_binary.c',
  'decode_text.c',
  'encode.c',
  'json_read.c',
  'json_write.c',
  'number.c',
  'scratch.c',
  'types.c',
  'value.c',
  'writer.c',
)
