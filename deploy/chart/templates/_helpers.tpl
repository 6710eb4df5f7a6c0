{{- define "nestfs.name" -}}
{{- .Values.nameOverride | default (ternary "nfs-server-provisioner" "nestfs" .Values.takeOverGanesha) -}}
{{- end }}

{{- define "nestfs.fullname" -}}
{{- $name := include "nestfs.name" . -}}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{/* For objects that belong to no namespace. */}}
{{- define "nestfs.globalName" -}}
{{- printf "%s.%s" (include "nestfs.fullname" .) .Release.Namespace -}}
{{- end }}

{{- define "nestfs.provisioner" -}}
{{- .Values.storageClass.provisionerName | default (printf "%s/%s" (ternary "cluster.local" "nestfs.io" .Values.takeOverGanesha) (include "nestfs.fullname" .)) -}}
{{- end }}

{{- define "nestfs.account" -}}
{{- ternary (include "nestfs.fullname" .) .Values.rbac.serviceAccountName .Values.rbac.create -}}
{{- end }}

{{- define "nestfs.labels" -}}
app.kubernetes.io/name: nestfs
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The name, namespace and labels of most objects. Takes the root and a suffix for the name. */}}
{{- define "nestfs.metadata" -}}
{{- $root := first . -}}
name: {{ include "nestfs.fullname" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "nestfs.labels" $root | nindent 2 }}
{{- end }}

{{/* These are the Ganesha chart's, since a StatefulSet's selector cannot change. */}}
{{- define "nestfs.selector" -}}
app: {{ include "nestfs.name" . }}
release: {{ .Release.Name | quote }}
{{- end }}

{{- define "nestfs.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "nestfs.podBasics" -}}
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "nestfs.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65534
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* The storageClassName line of the servers' own claims, which must never wait for the servers. */}}
{{- define "nestfs.diskClass" -}}
{{- $class := .Values.persistence.storageClass -}}
{{- if eq $class .Values.storageClass.name -}}
  {{- fail (printf "persistence.storageClass is %s, so the server would wait for itself; name another class" $class) -}}
{{- else if $class -}}
storageClassName: {{ ternary "" $class (eq $class "-") | quote }}
{{- else if .Values.storageClass.defaultClass -}}
  {{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items -}}
    {{- if and (eq (dig "metadata" "annotations" "storageclass.kubernetes.io/is-default-class" "" .) "true") (ne .provisioner (include "nestfs.provisioner" $)) -}}
      {{- $class = .metadata.name -}}
    {{- end -}}
  {{- end -}}
storageClassName: {{ $class | quote }}
{{- end -}}
{{- end }}
