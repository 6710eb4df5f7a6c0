image:
  repository: nestfs
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""

# Each server has its own disk and Service, and each volume lives on one server.
replicaCount: 1

# The servers' own disks. A StatefulSet's disks cannot be changed afterwards, so
# an upgrade keeps them as they are.
persistence:
  # If false, all data is lost whenever a server's pod is replaced.
  enabled: true
  # The cluster's default class if empty; "-" binds a PV that has no class.
  storageClass: ""
  size: 10Gi
  accessMode: ReadWriteOnce
  # A claim to use instead, for one server.
  existingClaim: ""

storageClass:
  create: true
  name: nestfs
  defaultClass: false
  # <namespace>.nestfs.io/<full name> if empty.
  provisionerName: ""
  reclaimPolicy: Delete
  volumeBindingMode: Immediate
  allowVolumeExpansion: true
  # uid, gid, mode, rootSquash, mountOptions, durability, enforceCapacity, onDelete
  parameters: {}
  mountOptions: []

service:
  # Pins a Service, by its name, to an address. PVs hold their server's address for good.
  clusterIPs: {}

# The privileged agent on each node, for locks between nodes and for Block claims.
node:
  enabled: true
  # Another release in this cluster runs the agent, and this one relies on it.
  external: false
  # Stand in for rpcbind and rpc.statd on nodes that do not run them.
  statd: true
  # Where a node is a container, its NFS calls fail once the node has died, so that
  # removing or restarting the node never hangs the host. It never acts on a live node.
  lifeline: true
  kubeletDir: /var/lib/kubelet
  priorityClassName: system-node-critical
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  resources:
    requests: {cpu: 5m, memory: 32Mi}

# Take over a release of the nfs-server-provisioner chart: its names, its
# Service address and its data.
takeOverGanesha: false

# Refuse an uninstall or a deletion of the namespace while pods use volumes, and
# a scale-down that would strand volumes.
guards: true

rbac:
  create: true
  # The account to use if create is false.
  serviceAccountName: default

monitoring:
  # These two need the Prometheus operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: false
  labels: {}

logLevel: info
# Networks that may mount. Anyone in the cluster if empty.
allow: []

# A node that shuts down gracefully stops critical pods last.
priorityClassName: system-cluster-critical
resources:
  requests: {cpu: 25m, memory: 64Mi}
podAnnotations: {}
podSecurityContext:
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  # All are among a container's defaults.
  capabilities:
    drop: [ALL]
    add: [CHOWN, DAC_OVERRIDE, FOWNER, FSETID, NET_BIND_SERVICE]
nodeSelector: {}
tolerations: []
affinity: {}
