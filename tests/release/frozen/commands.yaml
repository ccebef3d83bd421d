# The release's commands, each with its flags.
init: []
detect: [--json, --sysroot]
plan: [--pipeline, --json, --changed, --out]
run: [--pipeline, --json, --python, --op, --test, --rehearse, --last-failed, --shard, --install, --changed, --baseline, --resume,
  -j, --jobs, --out]
merge: [--json, -o, --output]
gate: [--pipeline, --json, --partial, --baseline, --out]
ci: [--pipeline, --json, --python, --install, --changed, --baseline, --resume, -j, --jobs, --out, --scheduler, --wait, --tls-ca-file,
  --tls-cert, --tls-key]
export: [--pipeline]
claims: [--pipeline, --json, --python, --source, --arch]
affected: [--pipeline, --json]
waive: [--pipeline, --reason, --until, --disabled, --out]
explain: [--pipeline, --json, --script, --out]
