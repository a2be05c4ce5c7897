# Cursor's agent, at work in this folder, through its hooks.
extends: [coding, cursor-tools]
mode: default
rules:
  - owner: lidgate
    reason: one of Cursor's own tools
    tools:
      - action: allow
        name: [Shell, Read, Grep, Glob, Write, StrReplace, Delete, WebFetch, WebSearch, Task, TodoWrite, ReadLints, "MCP:*"]
