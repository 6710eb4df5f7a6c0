{{- $name := include "nestfs.fullname" . }}
{{- $existing := (lookup "apps/v1" "StatefulSet" .Release.Namespace $name).spec }}
{{- $templated := and .Values.persistence.enabled (not .Values.persistence.existingClaim) }}
{{- include "nestfs.checkDisks" (list . $existing $templated) }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "nestfs.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  serviceName: {{ $name }}
  podManagementPolicy: {{ if $existing }}{{ $existing.podManagementPolicy }}{{ else }}{{ ternary "OrderedReady" "Parallel" .Values.takeOverGanesha }}{{ end }}
  selector:
    matchLabels:
      {{- include "nestfs.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nestfs.selector" . | nindent 8 }}
        {{- include "nestfs.labels" . | nindent 8 }}
        nestfs.io/role: server
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "nestfs.podBasics" . | nindent 6 }}
      serviceAccountName: {{ include "nestfs.account" . }}
      # It goes on serving for up to 45 s while pods that use it are stopping.
      terminationGracePeriodSeconds: 75
      priorityClassName: {{ .Values.priorityClassName | quote }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: server
          {{- include "nestfs.image" . | nindent 10 }}
          args: [serve]
          env:
            - {name: NESTFS_PROVISIONER, value: {{ include "nestfs.provisioner" . | quote }}}
            - {name: NESTFS_STATEFULSET_POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NESTFS_LOG_LEVEL, value: {{ .Values.logLevel }}}
            {{- with .Values.allow }}
            - {name: NESTFS_ALLOW, value: {{ join "," . | quote }}}
            {{- end }}
            - {name: SERVICE_NAME, value: {{ $name }}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports:
            - {name: nfs, containerPort: 2049}
            - {name: http, containerPort: 9180}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 15
          # Patient, because adopting thousands of volumes takes a while, and a restart helps no slow disk.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 15
            failureThreshold: 10
          securityContext: {{ toJson .Values.securityContext }}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: data, mountPath: /export}
      {{- if not .Values.persistence.enabled }}
      volumes:
        - {name: data, emptyDir: {}}
      {{- else if not $templated }}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ tpl .Values.persistence.existingClaim . | quote }}}}
      {{- end }}
  {{- if and $templated $existing }}
  volumeClaimTemplates: {{ toJson $existing.volumeClaimTemplates }}
  {{- else if $templated }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [{{ .Values.persistence.accessMode }}]
        resources: {requests: {storage: {{ .Values.persistence.size | quote }}}}
        {{- with include "nestfs.diskClass" . }}
        {{ . }}
        {{- end }}
  {{- end }}
