spec:
  containers: [{name: kube-apiserver, livenessProbe: null, readinessProbe: null, startupProbe: null}]
