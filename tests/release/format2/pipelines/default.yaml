version: 1
framework: paddle
backends:
  cpu:
    dtypes: [fp32]
    install: [paddlepaddle==3.3.1, pytest]
    claims: claims.yaml
    variants:
      table: {env: {TABLE: "1"}, ops: [diag]}
suites:
  catalog: {kind: catalog, samples: ordinary, modules: [planted.py]}
  unit: {kind: pytest, paths: [tests], select: {fp32: test}, retries: 1}
  cpp: {kind: command, cwd: ., run: ["{python}", report.py, "{junit}"]}
gate:
  require: [cpu]
waivers: waivers.yaml
