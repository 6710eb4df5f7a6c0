{{- if and .Values.node.enabled (not .Values.node.external) }}
{{- $kubelet := clean .Values.node.kubeletDir }}
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: block.nestfs.io
  labels:
    {{- include "nestfs.labels" . | nindent 4 }}
spec:
  # Attachments are what keeps a ReadWriteOnce device on one node.
  attachRequired: true
  podInfoOnMount: false
  volumeLifecycleModes: [Persistent]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "nestfs.metadata" (list . "-node") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nestfs.labels" . | nindent 6 }}
      nestfs.io/role: agent
  template:
    metadata:
      labels:
        {{- include "nestfs.labels" . | nindent 8 }}
        nestfs.io/role: agent
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "nestfs.podBasics" . | nindent 6 }}
      serviceAccountName: {{ include "nestfs.account" . }}{{ if .Values.rbac.create }}-node{{ end }}
      # A mount keeps its maker's network, and the kernel looks for statd on the node's loopback.
      hostNetwork: true
      # To tell when the node started, and to see its programs and modules for doctor.
      hostPID: true
      priorityClassName: {{ .Values.node.priorityClassName | quote }}
      nodeSelector: {{ toJson .Values.node.nodeSelector }}
      tolerations: {{ toJson .Values.node.tolerations }}
      containers:
        - name: agent
          {{- include "nestfs.image" . | nindent 10 }}
          args: [node]
          env:
            - {name: NESTFS_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NESTFS_KUBELET_DIR, value: {{ $kubelet | quote }}}
            - {name: NESTFS_STATD, value: {{ .Values.node.statd | quote }}}
            - {name: NESTFS_LIFELINE, value: {{ dig "lifeline" true .Values.node | quote }}}
            - {name: NESTFS_DAEMONSET, value: {{ include "nestfs.fullname" . }}-node}
            - {name: NESTFS_LOG_LEVEL, value: {{ .Values.logLevel }}}
          securityContext: {privileged: true}
          resources: {{ toJson .Values.node.resources }}
          volumeMounts:
            - {name: kubelet, mountPath: {{ $kubelet | quote }}, mountPropagation: Bidirectional}
            - {name: dev, mountPath: /dev}
            - {name: run, mountPath: /run/nestfs}
          terminationMessagePath: /termination-log
      volumes:
        - {name: kubelet, hostPath: {path: {{ $kubelet | quote }}, type: Directory}}
        - {name: dev, hostPath: {path: /dev, type: Directory}}
        - {name: run, hostPath: {path: /run/nestfs, type: DirectoryOrCreate}}
{{- end }}
