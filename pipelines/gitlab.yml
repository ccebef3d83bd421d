# Written by: opgate export gitlab --pipeline 'pipelines/fleet.yaml'
# The runner of run-xpu must be configured to match: --device /dev/xpuctrl --device /dev/xpu0 -v /tmp/opgate-leases:/tmp/opgate-leases
# The runner of run-dcu must be configured to match: --device /dev/kfd --device /dev/mkfd --device /dev/dri --group-add video -v /opt/hyhal:/opt/hyhal:ro -v /tmp/opgate-leases:/tmp/opgate-leases
# The runner of run-cuda must be configured to match: --gpus all -v /tmp/opgate-leases:/tmp/opgate-leases
workflow:
  rules:
  - when: always
stages:
- plan
- run
- gate
plan:
  stage: plan
  script:
  - pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
  - case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
  - opgate plan onednn xpu dcu cuda --pipeline pipelines/fleet.yaml --out opgate-results/plan
  artifacts:
    when: always
    paths:
    - opgate-results
  image: python:3.12
run-onednn:
  stage: run
  script:
  - pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
  - case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
  - opgate run onednn --pipeline pipelines/fleet.yaml --shard "$SHARD/2" --out "opgate-results/onednn-$SHARD"
  artifacts:
    when: always
    paths:
    - opgate-results
  image: python:3.12
  parallel:
    matrix:
    - SHARD:
      - '1'
      - '2'
  dependencies: []
run-xpu:
  stage: run
  script:
  - pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
  - case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
  - opgate run xpu --pipeline pipelines/fleet.yaml --shard "$SHARD/1" --out "opgate-results/xpu-$SHARD"
  artifacts:
    when: always
    paths:
    - opgate-results
  tags:
  - self-hosted
  - kl3
  image: your-team/paddle-xpu:py310
  parallel:
    matrix:
    - SHARD:
      - '1'
  dependencies: []
run-dcu:
  stage: run
  script:
  - pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
  - case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
  - opgate run dcu --pipeline pipelines/fleet.yaml --shard "$SHARD/1" --out "opgate-results/dcu-$SHARD"
  artifacts:
    when: always
    paths:
    - opgate-results
  tags:
  - self-hosted
  - dcu
  image: your-team/paddle-dcu:py310
  parallel:
    matrix:
    - SHARD:
      - '1'
  dependencies: []
run-cuda:
  stage: run
  script:
  - pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
  - case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
  - opgate run cuda --pipeline pipelines/fleet.yaml --shard "$SHARD/3" --out "opgate-results/cuda-$SHARD"
  artifacts:
    when: always
    paths:
    - opgate-results
  tags:
  - self-hosted
  - gpu
  image: python:3.12
  parallel:
    matrix:
    - SHARD:
      - '1'
      - '2'
      - '3'
  dependencies: []
gate:
  stage: gate
  script:
  - pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
  - case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
  - opgate gate opgate-results --pipeline pipelines/fleet.yaml --ci-junit
  artifacts:
    when: always
    paths:
    - opgate-results
    reports:
      junit: opgate-results/ci-junit-*.xml
  image: python:3.12
  when: always
