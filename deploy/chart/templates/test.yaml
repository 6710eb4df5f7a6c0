{{- include "nestfs.complete" . }}
apiVersion: v1
kind: Pod
metadata:
  {{- $hook := include "nestfs.hook" "test" | fromYaml }}
  {{- include "nestfs.metadata" (dict "root" . "suffix" "-test" "annotations" (list $hook)) | nindent 2 }}
spec:
  {{- include "nestfs.podBasics" . | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  tolerations: {{ toJson .Values.tolerations }}
  {{- $class := include "nestfs.firstClass" . | fromJson }}
  {{- $ids := dict }}
  {{- range $key, $value := $class.parameters }}{{ $_ := set $ids (lower $key) $value }}{{ end }}
  securityContext:
    runAsUser: {{ $ids.uid | int64 | default 65534 }}
    runAsGroup: {{ $ids.gid | int64 | default 65534 }}
  containers:
    - name: test
      {{- include "nestfs.image" . | nindent 6 }}
      {{- include "nestfs.hookResources" . | nindent 6 }}
      args: [self-test, /volume]
      volumeMounts: [{name: volume, mountPath: /volume}]
  volumes:
    - name: volume
      ephemeral:
        volumeClaimTemplate:
          spec:
            storageClassName: {{ $class.name | quote }}
            accessModes: [ReadWriteMany]
            resources: {requests: {storage: 10Mi}}
