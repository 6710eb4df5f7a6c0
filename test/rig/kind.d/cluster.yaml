# A control plane and a worker from kind-node:rig. The patches make up for emulation, which is slow, and
# for etcd 3.4: root/kind/patches drops the probes. CoreDNS is left out, as nestfs looks up no names.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking: {apiServerAddress: 10.77.0.13, apiServerPort: 6443, disableDefaultCNI: true}
nodes:
  - role: control-plane
    image: kind-node:rig
    extraMounts: [{hostPath: /usr, containerPath: /usr, readOnly: true}]
  - role: worker
    image: kind-node:rig
    extraMounts: [{hostPath: /usr, containerPath: /usr, readOnly: true}]
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    etcd: {local: {imageTag: 3.4.16-0, extraArgs: {logger: zap, log-level: warn}}}
    apiServer:
      timeoutForControlPlane: 15m
      extraArgs: {feature-gates: SizeBasedListCostEstimate=false}
    controllerManager: {extraArgs: {leader-elect: "false", node-monitor-grace-period: 5m}}
    scheduler: {extraArgs: {leader-elect: "false"}}
  - |
    kind: InitConfiguration
    skipPhases: [preflight, addon/coredns]
    patches: {directory: /kind/patches}
  - |
    kind: KubeletConfiguration
    cgroupRoot: /
    runtimeRequestTimeout: 5m
