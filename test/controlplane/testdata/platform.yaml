# Values of the kind that a platform team sets.
commonLabels: {team: storage, cost-center: 12000000}
commonAnnotations: {owner: platform}
podLabels: {tier: data}
podAnnotations: {prometheus.io/port: 9180}
serviceAccount:
  annotations: {role: nfs}
persistence:
  enabled: true
  size: 20Gi
  labels: {backup: daily}
service:
  type: NodePort
  ipFamilyPolicy: PreferDualStack
  ipFamilies: [IPv4]
  externalTrafficPolicy: Local
  annotations: {zone: inner}
networkPolicy:
  enabled: true
  from:
    - ipBlock: {cidr: 10.77.0.0/24}
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
monitoring:
  dashboard: true
extraArgs: [--log-level=debug]
extraEnv:
  - {name: GOMAXPROCS, value: 2}
  - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
extraVolumes:
  - {name: scratch, emptyDir: {}}
extraVolumeMounts:
  - {name: scratch, mountPath: /scratch}
node:
  enabled: true
  extraArgs: [--log-level=warn]
  extraEnv:
    - {name: GOGC, value: 50}
  extraVolumes:
    - {name: modules, hostPath: {path: /lib/modules}}
  extraVolumeMounts:
    - {name: modules, mountPath: /lib/modules, readOnly: true}
