# The toolchains on PATH, private build caches and git's identity.
sandbox:
  toolchains: true
  git_identity: true
  caches: [.cache, .npm, go/pkg, .cargo/registry, .cargo/git, .m2/repository, .gradle/caches, .local/share/pnpm/store]
execution:
  env: [GOROOT, GOTOOLCHAIN, CGO_ENABLED, JAVA_HOME, PYENV_ROOT, PYENV_VERSION, RBENV_ROOT, RBENV_VERSION, NVM_DIR, NVM_BIN,
    RUSTUP_HOME, RUSTUP_TOOLCHAIN, VIRTUAL_ENV, CONDA_PREFIX, CONDA_DEFAULT_ENV, ASDF_DIR, ASDF_DATA_DIR, VOLTA_HOME, EDITOR, PAGER]
