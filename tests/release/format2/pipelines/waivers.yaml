- backend: cpu
  op: trace
  fails: 'mismatch: output 0: wrong value'
  reason: The reference is off by one.
  build: 3.3.1
