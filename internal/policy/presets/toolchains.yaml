# The toolchains on PATH, private build caches and git's identity.
sandbox:
  toolchains: true
  git_identity: true
  keep: [.cache, .npm, go]
