# The policy when there is no file: work in this folder, with no network.
extends: [toolchains]
filesystem:
  read_write: [.]
  denied: ["**/.env", "**/.env.local", "**/.env.*.local"]
execution:
  allowed_commands: ["*"]
