# Written by: opgate export gitlab --pipeline 'pipelines/fleet.yaml'
# The runner of run-xpu must be configured to match: --device /dev/xpuctrl --device /dev/xpu0 -v /tmp/opgate-leases:/tmp/opgate-leases
# The runner of run-dcu must be configured to match: --device /dev/kfd --device /dev/mkfd --device /dev/dri --group-add video -v /opt/hyhal:/opt/hyhal:ro -v /tmp/opgate-leases:/tmp/opgate-leases
# The runner of run-cuda must be configured to match: --gpus all -v /tmp/opgate-leases:/tmp/opgate-leases
workflow:
  rules:
  - if: $CI_MERGE_REQUEST_IID
    variables:
      OPGATE_SCOPE: request
      OPGATE_POLICY: pull
  - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
    variables:
      OPGATE_SCOPE: default
      OPGATE_POLICY: pull-push
    auto_cancel:
      on_new_commit: none
  - if: $CI_PIPELINE_SOURCE != "push" || $CI_COMMIT_TAG
    variables:
      OPGATE_SCOPE: other
      OPGATE_POLICY: pull
variables:
  GIT_DEPTH: '0'
default:
  interruptible: true
stages:
- plan
- run
- gate
plan:
  stage: plan
  timeout: 180 minutes
  image: python:3.12
  script:
  - pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
  - case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
  - opgate baseline --pipeline pipelines/fleet.yaml -- "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
  - SINCE=$(cat opgate-baseline/commit)
  - opgate plan onednn xpu dcu cuda --pipeline pipelines/fleet.yaml --out opgate-results/plan ${SINCE:+--changed "$SINCE"}
  artifacts:
    when: always
    paths:
    - opgate-results
    - opgate-baseline
  cache:
  - key: opgate-baselines-81e21c9c
    paths:
    - .opgate-baselines
    unprotect: true
    policy: pull
run-onednn:
  stage: run
  timeout: 180 minutes
  image: python:3.12
  script:
  - pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
  - case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
  - SINCE=$(cat opgate-baseline/commit)
  - opgate run onednn --pipeline pipelines/fleet.yaml --shard "$SHARD/2" --out "opgate-results/onednn-$SHARD" ${SINCE:+--changed "$SINCE"} ${SINCE:+--baseline opgate-baseline/gate.json}
  artifacts:
    when: always
    paths:
    - opgate-results/onednn-$SHARD
  parallel:
    matrix:
    - SHARD:
      - '1'
      - '2'
  dependencies:
  - plan
  cache:
  - key: opgate-envs-81e21c9c-run-onednn-$OPGATE_SCOPE$CI_MERGE_REQUEST_IID
    fallback_keys:
    - opgate-envs-81e21c9c-run-onednn-default
    paths:
    - .opgate/.gitignore
    - .opgate/witness
    - .opgate/envs
run-xpu:
  stage: run
  timeout: 180 minutes
  tags:
  - self-hosted
  - kl3
  image: your-team/paddle-xpu:py310
  script:
  - pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
  - case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
  - SINCE=$(cat opgate-baseline/commit)
  - opgate run xpu --pipeline pipelines/fleet.yaml --shard "$SHARD/1" --out "opgate-results/xpu-$SHARD" ${SINCE:+--changed "$SINCE"} ${SINCE:+--baseline opgate-baseline/gate.json}
  artifacts:
    when: always
    paths:
    - opgate-results/xpu-$SHARD
  parallel:
    matrix:
    - SHARD:
      - '1'
  dependencies:
  - plan
  cache:
  - key: opgate-envs-81e21c9c-run-xpu-$OPGATE_SCOPE$CI_MERGE_REQUEST_IID
    fallback_keys:
    - opgate-envs-81e21c9c-run-xpu-default
    paths:
    - .opgate/.gitignore
    - .opgate/witness
    - .opgate/envs
run-dcu:
  stage: run
  timeout: 180 minutes
  tags:
  - self-hosted
  - dcu
  image: your-team/paddle-dcu:py310
  script:
  - pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
  - case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
  - SINCE=$(cat opgate-baseline/commit)
  - opgate run dcu --pipeline pipelines/fleet.yaml --shard "$SHARD/1" --out "opgate-results/dcu-$SHARD" ${SINCE:+--changed "$SINCE"} ${SINCE:+--baseline opgate-baseline/gate.json}
  artifacts:
    when: always
    paths:
    - opgate-results/dcu-$SHARD
  parallel:
    matrix:
    - SHARD:
      - '1'
  dependencies:
  - plan
  cache:
  - key: opgate-envs-81e21c9c-run-dcu-$OPGATE_SCOPE$CI_MERGE_REQUEST_IID
    fallback_keys:
    - opgate-envs-81e21c9c-run-dcu-default
    paths:
    - .opgate/.gitignore
    - .opgate/witness
    - .opgate/envs
run-cuda:
  stage: run
  timeout: 180 minutes
  tags:
  - self-hosted
  - gpu
  image: python:3.12
  script:
  - pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
  - case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
  - SINCE=$(cat opgate-baseline/commit)
  - opgate run cuda --pipeline pipelines/fleet.yaml --shard "$SHARD/3" --out "opgate-results/cuda-$SHARD" ${SINCE:+--changed "$SINCE"} ${SINCE:+--baseline opgate-baseline/gate.json}
  artifacts:
    when: always
    paths:
    - opgate-results/cuda-$SHARD
  parallel:
    matrix:
    - SHARD:
      - '1'
      - '2'
      - '3'
  dependencies:
  - plan
  cache:
  - key: opgate-envs-81e21c9c-run-cuda-$OPGATE_SCOPE$CI_MERGE_REQUEST_IID
    fallback_keys:
    - opgate-envs-81e21c9c-run-cuda-default
    paths:
    - .opgate/.gitignore
    - .opgate/witness
    - .opgate/envs
gate:
  stage: gate
  timeout: 180 minutes
  image: python:3.12
  script:
  - pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
  - case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
  - SINCE=$(cat opgate-baseline/commit)
  - opgate gate opgate-results --pipeline pipelines/fleet.yaml --ci-junit --store-baseline ${SINCE:+--baseline opgate-baseline/gate.json}
  artifacts:
    when: always
    paths:
    - opgate-results/
    expose_as: opgate results
    reports:
      junit: opgate-results/ci-junit-*.xml
  when: always
  cache:
  - key: opgate-baselines-81e21c9c
    paths:
    - .opgate-baselines
    unprotect: true
    policy: $OPGATE_POLICY
    when: always
  resource_group: opgate-baselines-81e21c9c-$CI_COMMIT_REF_SLUG
