- backend: cpu
  op: trace
  reason: The reference is off by one.
  build: 3.3.1

- test:
  - '*/test_hangs_the_card.py*'
  - '*::test_hangs_the_card.py*'
  - '*::test_hangs_the_card'
  run: false
  reason: Disabled upstream
  until: 2999-01-01

- test:
  - '*/test_gone.py*'
  - '*::test_gone.py*'
  - '*::test_gone'
  run: false
  reason: Disabled upstream
  until: 2999-01-01
