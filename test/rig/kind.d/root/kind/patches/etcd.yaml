spec:
  containers: [{name: etcd, livenessProbe: null, readinessProbe: null, startupProbe: null}]
