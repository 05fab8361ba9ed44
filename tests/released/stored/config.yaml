# Every key that version 1 reads.
toolpen:
  version: 1
  backend: sandbox
  policy: policy.toml
  cwd: ~/shop/src
  workspace: ~/shop
  timeout: 77
  audit_keep_days: 3
  audit_keep_mb: 1
terminal:
  timeout: 55
code_execution:
  timeout: 66
  mode: strict
  max_tool_calls: 2
tool_output:
  max_bytes: 1000
  max_lines: 7
  max_line_length: 30
file_read_max_chars: 150
model:
  context_length: 64000
context_file_max_chars: 5000
