version: "2"

run:
  timeout: 15m
  build-tags: [install, models]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    gocritic:
      disabled-checks:
        - appendAssign # shapes are returned as copies, and are extended in place
        - argOrder # "is this one of these characters" has the constant first
        - dupArg # x.Equal(x) is how an expression tests for NaN
    staticcheck:
      checks: [all, "-QF*"] # those are an editor's suggestions, not faults
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disable-stuttering-check]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: var-declaration
  exclusions:
    rules:
      - path: _test\.go
        linters: [unparam] # a test's helpers stay general

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
