# OpenCode, at work in this folder. It has no hooks: its tools are judged when a plugin sends them to the API.
extends: [coding]
mode: default
sandbox:
  checkpoint: true
  # Private copies: the OpenCode outside the sandbox never reads them.
  keep: [.config/opencode, .local/share/opencode, .local/state/opencode]
  set_env: {OPENCODE_DISABLE_AUTOUPDATE: "1"}
execution:
  env: [ANTHROPIC_BASE_URL, OPENAI_BASE_URL]
network:
  allowed_endpoints:
    - GET models.opencode.ai/** # the list of models
    - opencode.ai/zen/**
    - ${ANTHROPIC_BASE_URL:-https://api.anthropic.com}/**/messages
    - ${OPENAI_BASE_URL:-https://api.openai.com/v1}/responses
    - ${OPENAI_BASE_URL:-https://api.openai.com/v1}/chat/completions
    - openrouter.ai/api/v1/chat/completions
endpoints:
  opencode.ai/zen/**: {model: true}
  ${ANTHROPIC_BASE_URL:-https://api.anthropic.com}/**/messages: {model: true}
  ${OPENAI_BASE_URL:-https://api.openai.com/v1}/responses: {model: true}
  ${OPENAI_BASE_URL:-https://api.openai.com/v1}/chat/completions: {model: true}
  openrouter.ai/api/v1/chat/completions: {model: true}
secrets:
  OPENCODE_API_KEY: {endpoints: [opencode.ai/zen/**], optional: true}
  ANTHROPIC_API_KEY: {endpoints: ["${ANTHROPIC_BASE_URL:-https://api.anthropic.com}/**"], optional: true}
  OPENAI_API_KEY: {endpoints: ["${OPENAI_BASE_URL:-https://api.openai.com/v1}/**"], optional: true}
  OPENROUTER_API_KEY: {endpoints: [openrouter.ai/api/v1/**], optional: true}
tools:
  bash: {shell: command, dir: workdir}
  read: {effect: read, path: filePath}
  glob: {effect: read, path: path}
  grep: {effect: read, path: path}
  edit: {effect: write, path: filePath}
  write: {effect: write, path: filePath}
  webfetch: {effect: read, url: url, labels: [untrusted]}
  task: {effect: read}
  skill: {effect: read}
  question: {effect: read}
  todowrite: {effect: read}
rules:
  - owner: lidgate
    reason: one of OpenCode's own tools
    tools:
      - {action: allow, name: [bash, read, glob, grep, edit, write, webfetch, task, skill, question, todowrite]}
