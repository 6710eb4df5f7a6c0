spec:
  containers: [{name: kube-scheduler, livenessProbe: null, readinessProbe: null, startupProbe: null}]
