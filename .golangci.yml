version: "2"

run:
  timeout: 15m
  build-tags: [kernel, controlplane, cluster, anycluster, kind]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - lll
    - misspell
    - nilnesserr
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        storage-knows-no-kubernetes:
          files: ["**/nfsserver/**", "**/blockmap/**"]
          deny:
            - {pkg: k8s.io, desc: only the provisioner talks to Kubernetes}
            - {pkg: sigs.k8s.io, desc: only the provisioner talks to Kubernetes}
            - {pkg: github.com/nestfs/nestfs/provisioner, desc: the provisioner builds on this package}
        blockmap-knows-no-nfs:
          files: ["**/blockmap/**"]
          deny:
            - {pkg: github.com/nestfs/nestfs/nfsserver, desc: blockmap stands alone}
    errorlint:
      comparison: false # a system call returns a bare errno, which == compares exactly
    lll:
      tab-width: 4
    misspell:
      ignore-rules: [exportfs]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # The fields of stat and statfs differ in width between amd64 and arm64.
      - linters: [unconvert]
        source: 'u?int(32|64)?\(\w+(\.\w+)*\.(Nlink|Blksize|Bsize|Frsize|Dev|Rdev|Type)\)'

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
