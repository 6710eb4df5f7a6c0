{{- if .Values.guards }}
{{- $name := include "nestfs.fullname" . }}
{{- $provisioner := include "nestfs.provisioner" . }}
{{- /* Each server says in its Lease how many volumes it holds, and which pods use them. */}}
{{- range (lookup "coordination.k8s.io/v1" "Lease" .Release.Namespace "").items }}
  {{- $volumes := dig "metadata" "annotations" "nestfs.io/volumes" "0" . }}
  {{- $ordinal := trimPrefix (print $name "-") .metadata.name }}
  {{- if and (regexMatch "^[0-9]+$" $ordinal) (ne $volumes "0") (ge (int $ordinal) (int $.Values.replicaCount)) }}
    {{- fail (printf "the server %s holds %s volumes, so replicaCount cannot be %d; delete or purge them first" .metadata.name $volumes (int $.Values.replicaCount)) }}
  {{- end }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "nestfs.metadata" (list . "-in-use") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 180
  template:
    spec:
      {{- include "nestfs.podBasics" . | nindent 6 }}
      serviceAccountName: {{ include "nestfs.account" . }}
      restartPolicy: Never
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: check
          {{- include "nestfs.image" . | nindent 10 }}
          {{- include "nestfs.unprivileged" . | nindent 10 }}
          args: [check-unused, {{ $provisioner | quote }}, --agent={{ and .Values.node.enabled (not .Values.node.external) }}]
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
---
# This and its binding outlive an uninstall. Once the last policy that reads Leases
# is deleted, the API server's cache of them stays frozen until it restarts.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "nestfs.globalName" . }}
  labels:
    {{- include "nestfs.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: coordination.k8s.io/v1, kind: Lease}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [namespaces], resourceNames: [{{ .Release.Namespace | quote }}]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [statefulsets, statefulsets/scale], resourceNames: [{{ $name }}]}
  matchConditions:
    - name: ours
      expression: >-
        request.namespace == '{{ .Release.Namespace }}' && params.metadata.annotations['nestfs.io/provisioner'] == '{{ $provisioner }}'
  variables:
    - {name: server, expression: params.metadata.name}
    - {name: consumers, expression: "params.metadata.annotations['nestfs.io/consumers']"}
    - {name: volumes, expression: "params.metadata.annotations['nestfs.io/volumes']"}
    - {name: ordinal, expression: "int(variables.server.substring(variables.server.lastIndexOf('-') + 1))"}
  validations:
    - expression: request.operation != 'DELETE' || variables.consumers == ''
      messageExpression: >-
        'these pods would hang without the server ' + variables.server + ', so delete them first: ' + variables.consumers
        + ' (if the server is gone for good, delete its Lease)'
    - expression: >-
        request.operation != 'UPDATE' || variables.volumes == '0' || object.spec.?replicas.orValue(0) > variables.ordinal
        || oldObject.spec.?replicas.orValue(0) <= variables.ordinal
      messageExpression: >-
        'the server ' + variables.server + ' holds ' + variables.volumes + ' volumes; delete or purge them before scaling down'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "nestfs.globalName" . }}
  labels:
    {{- include "nestfs.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  policyName: {{ include "nestfs.globalName" . }}
  validationActions: [Deny]
  paramRef:
    namespace: {{ .Release.Namespace | quote }}
    selector: {matchLabels: {nestfs.io/role: server}}
    parameterNotFoundAction: Allow
{{- end }}
{{- end }}
