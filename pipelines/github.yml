# Written by: opgate export github --pipeline 'pipelines/fleet.yaml'
name: opgate
'on':
  push:
    branches:
    - '**'
  pull_request: {}
  merge_group: {}
  workflow_dispatch: {}
permissions:
  contents: read
concurrency:
  group: opgate-run-81e21c9c-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
env:
  MAY_SAVE: ${{ github.event_name == 'schedule' || github.ref == format('refs/heads/{0}', github.event.repository.default_branch) }}
jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    container:
      image: python:3.12
    if: (github.event_name != 'push' || github.ref == format('refs/heads/{0}', github.event.repository.default_branch))
    env:
      TARGET: ${{ github.base_ref && format('origin/{0}', github.base_ref) || github.event.merge_group.base_sha }}
    steps:
    - uses: actions/checkout@v5
      with:
        fetch-depth: 0
    - run: pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
    - run: case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
    - uses: actions/cache/restore@v5
      with:
        path: .opgate-baselines
        key: opgate-baselines-81e21c9c-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: opgate-baselines-81e21c9c-
    - id: opgate
      name: opgate plan
      run: |-
        opgate baseline --pipeline pipelines/fleet.yaml -- "$TARGET"
        SINCE=$(cat opgate-baseline/commit)
        opgate plan onednn xpu dcu cuda --pipeline pipelines/fleet.yaml --out opgate-results/plan ${SINCE:+--changed "$SINCE"}
    - uses: actions/upload-artifact@v6
      if: success()
      with:
        name: opgate-baseline
        path: opgate-baseline
        overwrite: true
        include-hidden-files: true
    - uses: actions/upload-artifact@v6
      if: always()
      with:
        name: opgate-plan
        path: opgate-results
        overwrite: true
        include-hidden-files: true
  run-onednn:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    container:
      image: python:3.12
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        shard:
        - 1
        - 2
    env:
      SHARD: ${{ matrix.shard }}
    steps:
    - uses: actions/checkout@v5
      with:
        fetch-depth: 0
    - run: pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
    - run: case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
    - uses: actions/download-artifact@v7
      with:
        name: opgate-baseline
        path: opgate-baseline
    - id: environments
      uses: actions/cache/restore@v5
      with:
        path: |-
          .opgate/.gitignore
          .opgate/witness
          .opgate/envs
        key: opgate-envs-run-onednn-${{ runner.arch }}-${{ hashFiles('pipelines/fleet.yaml') }}
    - id: opgate
      name: opgate run
      run: |-
        unset GITHUB_STEP_SUMMARY  # only the gate has the verdict
        SINCE=$(cat opgate-baseline/commit)
        opgate run onednn --pipeline pipelines/fleet.yaml --shard "$SHARD/2" --out "opgate-results/onednn-$SHARD" ${SINCE:+--changed "$SINCE"} ${SINCE:+--baseline opgate-baseline/gate.json}
    - uses: actions/cache/save@v5
      if: env.MAY_SAVE == 'true' && matrix.shard == 1 && steps.environments.outputs.cache-hit != 'true'
      with:
        path: |-
          .opgate/.gitignore
          .opgate/witness
          .opgate/envs
        key: opgate-envs-run-onednn-${{ runner.arch }}-${{ hashFiles('pipelines/fleet.yaml') }}
    - uses: actions/upload-artifact@v6
      if: always()
      with:
        name: opgate-run-onednn-${{ matrix.shard }}
        path: opgate-results
        overwrite: true
        include-hidden-files: true
  run-xpu:
    runs-on:
    - self-hosted
    - kl3
    timeout-minutes: 180
    container:
      image: your-team/paddle-xpu:py310
      options: --device /dev/xpuctrl --device /dev/xpu0 -v /tmp/opgate-leases:/tmp/opgate-leases
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        shard:
        - 1
    env:
      SHARD: ${{ matrix.shard }}
    steps:
    - uses: actions/checkout@v5
      with:
        fetch-depth: 0
    - run: pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
    - run: case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
    - uses: actions/download-artifact@v7
      with:
        name: opgate-baseline
        path: opgate-baseline
    - id: environments
      uses: actions/cache/restore@v5
      with:
        path: |-
          .opgate/.gitignore
          .opgate/witness
          .opgate/envs
        key: opgate-envs-run-xpu-${{ runner.arch }}-${{ hashFiles('pipelines/fleet.yaml') }}
    - id: opgate
      name: opgate run
      run: |-
        unset GITHUB_STEP_SUMMARY  # only the gate has the verdict
        SINCE=$(cat opgate-baseline/commit)
        opgate run xpu --pipeline pipelines/fleet.yaml --shard "$SHARD/1" --out "opgate-results/xpu-$SHARD" ${SINCE:+--changed "$SINCE"} ${SINCE:+--baseline opgate-baseline/gate.json}
    - uses: actions/cache/save@v5
      if: env.MAY_SAVE == 'true' && matrix.shard == 1 && steps.environments.outputs.cache-hit != 'true'
      with:
        path: |-
          .opgate/.gitignore
          .opgate/witness
          .opgate/envs
        key: opgate-envs-run-xpu-${{ runner.arch }}-${{ hashFiles('pipelines/fleet.yaml') }}
    - uses: actions/upload-artifact@v6
      if: always()
      with:
        name: opgate-run-xpu-${{ matrix.shard }}
        path: opgate-results
        overwrite: true
        include-hidden-files: true
  run-dcu:
    runs-on:
    - self-hosted
    - dcu
    timeout-minutes: 180
    container:
      image: your-team/paddle-dcu:py310
      options: --device /dev/kfd --device /dev/mkfd --device /dev/dri --group-add video -v /opt/hyhal:/opt/hyhal:ro -v /tmp/opgate-leases:/tmp/opgate-leases
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        shard:
        - 1
    env:
      SHARD: ${{ matrix.shard }}
    steps:
    - uses: actions/checkout@v5
      with:
        fetch-depth: 0
    - run: pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
    - run: case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
    - uses: actions/download-artifact@v7
      with:
        name: opgate-baseline
        path: opgate-baseline
    - id: environments
      uses: actions/cache/restore@v5
      with:
        path: |-
          .opgate/.gitignore
          .opgate/witness
          .opgate/envs
        key: opgate-envs-run-dcu-${{ runner.arch }}-${{ hashFiles('pipelines/fleet.yaml') }}
    - id: opgate
      name: opgate run
      run: |-
        unset GITHUB_STEP_SUMMARY  # only the gate has the verdict
        SINCE=$(cat opgate-baseline/commit)
        opgate run dcu --pipeline pipelines/fleet.yaml --shard "$SHARD/1" --out "opgate-results/dcu-$SHARD" ${SINCE:+--changed "$SINCE"} ${SINCE:+--baseline opgate-baseline/gate.json}
    - uses: actions/cache/save@v5
      if: env.MAY_SAVE == 'true' && matrix.shard == 1 && steps.environments.outputs.cache-hit != 'true'
      with:
        path: |-
          .opgate/.gitignore
          .opgate/witness
          .opgate/envs
        key: opgate-envs-run-dcu-${{ runner.arch }}-${{ hashFiles('pipelines/fleet.yaml') }}
    - uses: actions/upload-artifact@v6
      if: always()
      with:
        name: opgate-run-dcu-${{ matrix.shard }}
        path: opgate-results
        overwrite: true
        include-hidden-files: true
  run-cuda:
    runs-on:
    - self-hosted
    - gpu
    timeout-minutes: 180
    container:
      image: python:3.12
      options: --gpus all -v /tmp/opgate-leases:/tmp/opgate-leases
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        shard:
        - 1
        - 2
        - 3
    env:
      SHARD: ${{ matrix.shard }}
    steps:
    - uses: actions/checkout@v5
      with:
        fetch-depth: 0
    - run: pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
    - run: case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
    - uses: actions/download-artifact@v7
      with:
        name: opgate-baseline
        path: opgate-baseline
    - id: environments
      uses: actions/cache/restore@v5
      with:
        path: |-
          .opgate/.gitignore
          .opgate/witness
          .opgate/envs
        key: opgate-envs-run-cuda-${{ runner.arch }}-${{ hashFiles('pipelines/fleet.yaml') }}
    - id: opgate
      name: opgate run
      run: |-
        unset GITHUB_STEP_SUMMARY  # only the gate has the verdict
        SINCE=$(cat opgate-baseline/commit)
        opgate run cuda --pipeline pipelines/fleet.yaml --shard "$SHARD/3" --out "opgate-results/cuda-$SHARD" ${SINCE:+--changed "$SINCE"} ${SINCE:+--baseline opgate-baseline/gate.json}
    - uses: actions/cache/save@v5
      if: env.MAY_SAVE == 'true' && matrix.shard == 1 && steps.environments.outputs.cache-hit != 'true'
      with:
        path: |-
          .opgate/.gitignore
          .opgate/witness
          .opgate/envs
        key: opgate-envs-run-cuda-${{ runner.arch }}-${{ hashFiles('pipelines/fleet.yaml') }}
    - uses: actions/upload-artifact@v6
      if: always()
      with:
        name: opgate-run-cuda-${{ matrix.shard }}
        path: opgate-results
        overwrite: true
        include-hidden-files: true
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    container:
      image: python:3.12
    name: ${{ (github.event_name == 'pull_request' || github.event_name == 'merge_group') && 'gate' || 'full gate' }}
    needs:
    - plan
    - run-onednn
    - run-xpu
    - run-dcu
    - run-cuda
    if: always() && (github.event_name != 'push' || github.ref == format('refs/heads/{0}', github.event.repository.default_branch))
    env:
      CI_DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
    steps:
    - uses: actions/checkout@v5
      with:
        fetch-depth: 0
    - run: pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
    - run: case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
    - uses: actions/download-artifact@v7
      with:
        name: opgate-baseline
        path: opgate-baseline
    - uses: actions/download-artifact@v7
      with:
        pattern: opgate-{plan,run-*}
        path: opgate-results
        merge-multiple: true
    - uses: actions/cache/restore@v5
      with:
        path: .opgate-baselines
        key: opgate-baselines-81e21c9c-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: opgate-baselines-81e21c9c-
    - id: opgate
      name: opgate gate
      run: |-
        SINCE=$(cat opgate-baseline/commit)
        opgate gate opgate-results --pipeline pipelines/fleet.yaml --ci-junit --store-baseline ${SINCE:+--baseline opgate-baseline/gate.json}
    - uses: actions/upload-artifact@v6
      if: always()
      with:
        name: opgate-gate
        path: opgate-results
        overwrite: true
        include-hidden-files: true
    - uses: actions/cache/save@v5
      if: always() && env.MAY_SAVE == 'true' && steps.opgate.outcome != 'skipped'
      with:
        path: .opgate-baselines
        key: opgate-baselines-81e21c9c-${{ github.run_id }}-${{ github.run_attempt }}
    - name: Fail unless every job passed
      if: contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled') || contains(needs.*.result, 'skipped')
      run: exit 1
