version: 1
framework: paddle
backends:
  acme:
    dtypes: [fp32, bf16]
    python: /opt/acme/bin/python   # your image's interpreter; opgate is not installed in it
gate:
  require: [acme]
