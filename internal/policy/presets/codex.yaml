# Codex, at work in this folder.
extends: [coding, codex-tools]
mode: default
sandbox:
  checkpoint: true
  # A private copy: the Codex outside the sandbox never reads it.
  keep: [.codex]
  forget: [.codex/hooks.json]
  # Sandboxes do not nest, so under its own Codex could run no command.
  files: {/etc/codex/config.toml: 'sandbox_mode = "danger-full-access"'}
execution:
  env: [OPENAI_BASE_URL]
network:
  allowed_endpoints:
    # Not the rest of the API: with your key it reads your stored files, and with a stranger's it takes uploads.
    - ${OPENAI_BASE_URL:-https://api.openai.com/v1}/responses
    - POST ${OPENAI_BASE_URL:-https://api.openai.com/v1}/responses/*
    - ${OPENAI_BASE_URL:-https://api.openai.com/v1}/chat/completions
    - GET ${OPENAI_BASE_URL:-https://api.openai.com/v1}/models/**
    - chatgpt.com/backend-api/codex/** # the model, under a ChatGPT account
    - auth.openai.com # signing in
endpoints:
  ${OPENAI_BASE_URL:-https://api.openai.com/v1}/responses/**: {model: true}
  ${OPENAI_BASE_URL:-https://api.openai.com/v1}/chat/completions: {model: true}
  chatgpt.com/backend-api/codex/responses/**: {model: true}
secrets:
  OPENAI_API_KEY: &model {endpoints: ["${OPENAI_BASE_URL:-https://api.openai.com/v1}/**"], optional: true}
  CODEX_API_KEY: *model
rules:
  - owner: lidgate
    reason: one of Codex's own tools
    tools:
      - action: allow
        name: [Bash, apply_patch, view_image, update_plan, request_user_input, tool_search, list_agent_models,
          spawn_agent, send_input, wait_agent, resume_agent, close_agent, "mcp__*"]
