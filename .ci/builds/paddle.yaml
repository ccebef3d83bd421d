version: 1
framework: paddle
backends:
  cpu:
    dtypes: [fp64]
    ops: [index_select, dot, tanh, tanh_grad]
    install: [paddlepaddle==3.0.0]
suites:
  catalog: {kind: catalog}
  unit: {kind: pytest, paths: [test_paddle.py]}
