apiVersion: v1
kind: Pod
metadata:
  {{- include "nestfs.metadata" (list . "-test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  {{- include "nestfs.podBasics" . | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  tolerations: {{ toJson .Values.tolerations }}
  {{- $parameters := .Values.storageClass.parameters }}
  securityContext:
    runAsUser: {{ $parameters.uid | int64 | default 65534 }}
    runAsGroup: {{ $parameters.gid | int64 | default 65534 }}
  containers:
    - name: test
      {{- include "nestfs.image" . | nindent 6 }}
      args: [self-test, /volume]
      volumeMounts: [{name: volume, mountPath: /volume}]
  volumes:
    - name: volume
      ephemeral:
        volumeClaimTemplate:
          spec:
            storageClassName: {{ .Values.storageClass.name | quote }}
            accessModes: [ReadWriteMany]
            resources: {requests: {storage: 10Mi}}
