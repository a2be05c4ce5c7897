# Claude Code outside the sandbox, where its own working files are the host's.
extends: [claude]
filesystem:
  read_only: [~/.claude/skills, ~/.claude/projects/*/*/tool-results]
  read_write: [~/.claude/plans, /tmp/claude-*]
