version: "2"

run:
  build-tags: [lab, full, matrix, takeover]
  timeout: 10m

linters:
  default: standard
  enable: [errorlint, lll, misspell, nilerr, unconvert, unparam, usetesting, wastedassign]
  settings:
    lll:
      line-length: 120
      tab-width: 4
  exclusions:
    presets: [std-error-handling]
    rules:
      # The limit is for the product. A row of a test's table reads best on one line.
      - path: (_test\.go$|^test/|^bench/)
        linters: [lll]

formatters:
  enable: [gofumpt]
  settings:
    gofumpt:
      module-path: ovn-bgp-agent
