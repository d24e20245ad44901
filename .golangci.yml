version: "2"

run:
  build-tags: [lab, full, matrix, takeover]
  timeout: 10m

linters:
  default: standard
  enable: [errorlint, misspell, nilerr, unconvert, unparam, usetesting, wastedassign]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofumpt]
  settings:
    gofumpt:
      module-path: ovn-bgp-agent
