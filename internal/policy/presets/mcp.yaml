# What lies under every policy: MCP's other requests, which are judged as tools.
tools:
  resources/read: {effect: read, url: uri}
  resources/subscribe: {effect: read, url: uri}
  prompts/get: {effect: read}
  completion/complete: {effect: read}
  roots/list: {effect: read}
