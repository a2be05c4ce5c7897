# What Codex's tools do, under the names that its hooks give them. It grants nothing.
tools:
  Bash: {shell: command}
  # The hook reads these two arguments out of the patch.
  apply_patch: {effect: write, path: [written, deleted], deletes: deleted}
  view_image: {effect: read, path: path}
  # These change only the conversation. Each call that a subagent makes is judged in its turn.
  update_plan: {effect: read}
  request_user_input: {effect: read}
  tool_search: {effect: read}
  list_agent_models: {effect: read}
  spawn_agent: {effect: read}
  send_input: {effect: read}
  wait_agent: {effect: read}
  resume_agent: {effect: read}
  close_agent: {effect: read}
