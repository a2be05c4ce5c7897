version: "2"
run:
  build-tags: [corpus]
  timeout: 15m
linters:
  default: standard
  enable: [copyloopvar, durationcheck, errorlint, gocritic, misspell, nilnesserr, nolintlint, revive, rowserrcheck, unconvert, usestdlibvars, wastedassign]
  settings:
    staticcheck:
      checks: [all, -QF1008, -ST1000] # naming an embedded field is often clearer; revive checks package comments
    misspell:
      ignore-rules: [misspelt, suport]
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: error-strings
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
        - name: unreachable-code
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: _test\.go, linters: [errcheck]}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
