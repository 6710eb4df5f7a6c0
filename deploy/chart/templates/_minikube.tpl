{{/*
The names of minikube's hostPath classes, as a JSON list. A lookup that is forbidden would end the
install, but whoever may create the chart's roles may list classes, claims, nodes and pods.
*/}}
{{- define "nestfs.minikubeClasses" -}}
{{- $names := list -}}
{{- if .Values.rbac.create -}}
  {{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items -}}
    {{- if eq .provisioner "k8s.io/minikube-hostpath" }}{{ $names = append $names .metadata.name }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toJson $names -}}
{{- end }}

{{/*
The annotations that make a class the default. Takes the root and the class as it is in the cluster.

Each minikube start sets the usual annotation to false in every class but its own. Setting it
back would be a conflict for Helm 4, so there the older annotation, which minikube leaves, is added.
*/}}
{{- define "nestfs.defaultAnnotations" -}}
{{- $usual := "storageclass.kubernetes.io/is-default-class" -}}
{{- if include "nestfs.minikubeClasses" (first .) | fromJsonArray -}}
{{ $usual }}: {{ dig "metadata" "annotations" $usual "true" (last .) | quote }}
storageclass.beta.kubernetes.io/is-default-class: "true"
{{- else -}}
{{ $usual }}: "true"
{{- end -}}
{{- end }}

{{/* Not empty if the first server's disk is, or will be, of one of minikube's hostPath classes. */}}
{{- define "nestfs.onMinikubeDisk" -}}
{{- $classes := include "nestfs.minikubeClasses" . | fromJsonArray -}}
{{- $persistence := .Values.persistence -}}
{{- if and $classes $persistence.enabled -}}
  {{- $claim := tpl $persistence.existingClaim . | default (printf "data-%s-0" (include "nestfs.fullname" .)) -}}
  {{- $class := $persistence.storageClass | default (include "nestfs.otherDefaultClass" .) -}}
  {{- with lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim -}}
    {{- $class = .spec.storageClassName | default $class -}}
  {{- end -}}
  {{- if has $class $classes }}true{{ end -}}
{{- end -}}
{{- end }}

{{/*
The servers' nodeSelector, as YAML. Takes the root and the spec of the StatefulSet if it exists.

A disk of minikube's is a directory with no node affinity, so a pod that moved would start on an
empty one. The servers therefore stay where they are, or else start on the first node.
*/}}
{{- define "nestfs.nodeSelector" -}}
{{- $root := first . }}{{ $existing := last . }}{{ $selector := $root.Values.nodeSelector -}}
{{- if and (not $selector) (not $root.Values.affinity) (include "nestfs.onMinikubeDisk" $root) -}}
  {{- $nodes := list -}}
  {{- range $i := until (int $root.Values.replicaCount) -}}
    {{- $pod := lookup "v1" "Pod" $root.Release.Namespace (printf "%s-%d" (include "nestfs.fullname" $root) $i) -}}
    {{- $nodes = append $nodes (dig "spec" "nodeName" "" $pod) | compact | uniq -}}
  {{- end -}}
  {{- if eq (len $nodes) 1 -}}
    {{- $selector = dict "kubernetes.io/hostname" (first $nodes) -}}
  {{- else if $existing -}}
    {{- $selector = $existing.template.spec.nodeSelector -}}
  {{- else -}}
    {{- with (lookup "v1" "Node" "" "").items -}}
      {{- $selector = dict "kubernetes.io/hostname" (first .).metadata.name -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- include "nestfs.stringMap" (list $selector) -}}
{{- end }}
