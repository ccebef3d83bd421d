# Written by: opgate export github --pipeline 'pipelines/fleet.yaml'
name: opgate
'on':
- pull_request
- workflow_dispatch
permissions:
  contents: read
jobs:
  plan:
    runs-on: ubuntu-latest
    container:
      image: python:3.12
    steps:
    - uses: actions/checkout@v4
    - run: pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
    - run: case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
    - run: opgate plan onednn xpu dcu cuda --pipeline pipelines/fleet.yaml --out opgate-results/plan
    - uses: actions/upload-artifact@v4
      if: always()
      with:
        name: opgate-plan
        path: opgate-results
        overwrite: true
  run-onednn:
    runs-on: ubuntu-latest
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
    - uses: actions/checkout@v4
    - run: pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
    - run: case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
    - run: opgate run onednn --pipeline pipelines/fleet.yaml --shard "$SHARD/2" --out "opgate-results/onednn-$SHARD"
    - uses: actions/upload-artifact@v4
      if: always()
      with:
        name: opgate-run-onednn-${{ matrix.shard }}
        path: opgate-results
        overwrite: true
  run-xpu:
    runs-on:
    - self-hosted
    - kl3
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
    - uses: actions/checkout@v4
    - run: pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
    - run: case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
    - run: opgate run xpu --pipeline pipelines/fleet.yaml --shard "$SHARD/1" --out "opgate-results/xpu-$SHARD"
    - uses: actions/upload-artifact@v4
      if: always()
      with:
        name: opgate-run-xpu-${{ matrix.shard }}
        path: opgate-results
        overwrite: true
  run-dcu:
    runs-on:
    - self-hosted
    - dcu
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
    - uses: actions/checkout@v4
    - run: pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
    - run: case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
    - run: opgate run dcu --pipeline pipelines/fleet.yaml --shard "$SHARD/1" --out "opgate-results/dcu-$SHARD"
    - uses: actions/upload-artifact@v4
      if: always()
      with:
        name: opgate-run-dcu-${{ matrix.shard }}
        path: opgate-results
        overwrite: true
  run-cuda:
    runs-on:
    - self-hosted
    - gpu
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
    - uses: actions/checkout@v4
    - run: pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
    - run: case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
    - run: opgate run cuda --pipeline pipelines/fleet.yaml --shard "$SHARD/3" --out "opgate-results/cuda-$SHARD"
    - uses: actions/upload-artifact@v4
      if: always()
      with:
        name: opgate-run-cuda-${{ matrix.shard }}
        path: opgate-results
        overwrite: true
  gate:
    runs-on: ubuntu-latest
    container:
      image: python:3.12
    needs:
    - plan
    - run-onednn
    - run-xpu
    - run-dcu
    - run-cuda
    if: always()
    steps:
    - uses: actions/checkout@v4
    - uses: actions/download-artifact@v4
      with:
        pattern: opgate-{plan,run-*}
        path: opgate-results
        merge-multiple: true
    - run: pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda
    - run: case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac
    - run: opgate gate opgate-results --pipeline pipelines/fleet.yaml --ci-junit
    - uses: actions/upload-artifact@v4
      if: always()
      with:
        name: opgate-gate
        path: opgate-results
        overwrite: true
