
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
