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

{{/*
Refuses values that would start a server on another disk than its own, or on none.
Takes the root, the spec of the StatefulSet if it exists, and whether claims come from a template.
*/}}
{{- define "nestfs.checkDisks" -}}
{{- $root := index . 0 }}{{ $existing := index . 1 }}{{ $templated := index . 2 }}
{{- $values := $root.Values }}{{ $name := include "nestfs.fullname" $root }}
{{- $claim := tpl $values.persistence.existingClaim $root }}
{{- if and $claim (gt (int $values.replicaCount) 1) }}
  {{- fail "persistence.existingClaim is one disk, and each server needs its own; set replicaCount=1" }}
{{- else if and $claim (not $values.persistence.enabled) }}
  {{- fail "persistence.existingClaim would be ignored; set persistence.enabled=true" }}
{{- end }}
{{- with $existing }}
  {{- $pod := .template.spec }}
  {{- if ne (empty .volumeClaimTemplates) (not $templated) }}
    {{- fail (printf "the StatefulSet %s was made with other persistence settings, which cannot change in place; give the same ones, or delete the StatefulSet first" $name) }}
  {{- end }}
  {{- range $pod.volumes }}
    {{- if and .persistentVolumeClaim (eq .name "data") (ne .persistentVolumeClaim.claimName $claim) }}
      {{- fail (printf "the data is on the claim %s; give that as persistence.existingClaim, or delete the StatefulSet %s first" .persistentVolumeClaim.claimName $name) }}
    {{- end }}
  {{- end }}
  {{- /* The old chart's way to a hostPath disk is to pin its pod to that node. */}}
  {{- if ne (dig "metadata" "labels" "nestfs.io/role" "" .template) "server" }}
    {{- range $key := list "nodeSelector" "affinity" }}
      {{- if and (get $pod $key) (not (get $values $key)) }}
        {{- fail (printf "the old server has the %s %s, and may find no data on another node; repeat that value" $key (toJson (get $pod $key))) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- if and $templated $values.storageClass.defaultClass (not (hasKey (first .volumeClaimTemplates).spec "storageClassName")) }}
    {{- range $i := until (int $values.replicaCount) }}
      {{- if ne (dig "status" "phase" "" (lookup "v1" "PersistentVolumeClaim" $root.Release.Namespace (printf "data-%s-%d" $name $i))) "Bound" }}
        {{- fail (printf "the disk of %s-%d would come from the default class, which is nestfs itself; set storageClass.defaultClass=false until it is bound" $name $i) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
