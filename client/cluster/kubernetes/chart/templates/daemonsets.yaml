{{- /* occd on each GPU node, and beside it a loop that hands its labels to Node Feature Discovery. */}}
{{- if not (or .Values.nvidia.image .Values.amd.image) }}
{{- fail "set nvidia.image, amd.image or both to an image built from occd's Containerfile" }}
{{- end }}

{{- /*
NVIDIA's runtime gives a container its libraries and device files once, at its start. So it must
start again when the driver, the MIG instances or the Operator's toolkit have changed.
*/}}
{{- $driver := "cd /run/host; cat proc/driver/nvidia/version; ls -d proc/driver/nvidia/capabilities/gpu*/mig/gi*/ci* validations/toolkit-ready" }}

{{- range $vendor := list "nvidia" "amd" }}
{{- $own := get $.Values $vendor }}
{{- $nvidia := eq $vendor "nvidia" }}
{{- if $own.image }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ printf "%s-%s" $.Release.Name $vendor | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: occd
    app.kubernetes.io/instance: {{ $.Release.Name | quote }}
    app.kubernetes.io/component: {{ $vendor }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: occd
      app.kubernetes.io/instance: {{ $.Release.Name | quote }}
      app.kubernetes.io/component: {{ $vendor }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: occd
        app.kubernetes.io/instance: {{ $.Release.Name | quote }}
        app.kubernetes.io/component: {{ $vendor }}
      {{- if $own.nri }}
      annotations:
        nvidia.cdi.k8s.io/container.occd: management.nvidia.com/gpu=all
      {{- end }}
    spec:
      {{- if and $own.runtimeClassName (not $own.nri) }}
      runtimeClassName: {{ quote $own.runtimeClassName }}
      {{- end }}
      {{- with $.Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      automountServiceAccountToken: false
      hostPID: true # to see who else uses a GPU before probing it
      {{- with $own.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            {{- include (print "occd.nodes." $vendor) $ | trim | nindent 12 }}
      tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
      {{- range $.Values.tolerations }}
      - {{ toJson . }}
      {{- end }}
      containers:
      - name: occd
        image: {{ quote $own.image }}
        imagePullPolicy: {{ $.Values.imagePullPolicy }}
        {{- if $nvidia }}
        # The container's own /proc/driver/nvidia may be a copy from its start.
        command:
        - sh
        - -c
        - |
          ({{ $driver }}) >/run/driver 2>/dev/null
          exec occd --sysroot /run/host "$@"
        - occd
        livenessProbe:
          exec:
            command:
            - sh
            - -c
            - |
              ({{ $driver }}) 2>/dev/null | cmp - /run/driver
          initialDelaySeconds: 10
          timeoutSeconds: 5
          failureThreshold: 2
        env:
        - {name: NVIDIA_VISIBLE_DEVICES, value: all}
        - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
        - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
        {{- else }}
        command: [occd]
        {{- end }}
        {{- with $.Values.args }}
        args: {{ toJson . }}
        {{- end }}
        # It must see every GPU and MIG instance, and take none from the device plugin.
        securityContext:
          privileged: true
        resources: {{ toJson $.Values.resources }}
        volumeMounts:
        - {name: socket, mountPath: /run/occd}
        - {name: cache, mountPath: /var/lib/occd}
        {{- if $nvidia }}
        - {name: proc, mountPath: /run/host/proc, readOnly: true}
        - {name: sys, mountPath: /run/host/sys, readOnly: true}
        - {name: dev, mountPath: /run/host/dev, readOnly: true}
        - {name: validations, mountPath: /run/host/validations, readOnly: true}
        {{- else }}
        # The container's own would lack the files of a driver that is loaded later.
        - {name: dev, mountPath: /dev}
        {{- end }}
      - name: labels
        image: {{ quote $own.image }}
        imagePullPolicy: {{ $.Values.imagePullPolicy }}
        command:
        - sh
        - -c
        - |
          file=/run/features.d/occd
          trap 'rm -f "$file"; exit' TERM
          while :; do
            if occ export --format nfd --ttl 5m --output "$file"; then
              sleep 30 &
            else
              rm -f "$file"
              sleep 2 &
            fi
            wait
          done
        env:
        - {name: OCCD_SOCKET, value: /run/occd/occd.sock}
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        - {name: NVIDIA_VISIBLE_DEVICES, value: void}
        readinessProbe:
          exec:
            command: [test, -e, /run/features.d/occd]
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          requests: {cpu: 1m, memory: 8Mi}
          limits: {memory: 64Mi}
        volumeMounts:
        - {name: socket, mountPath: /run/occd}
        - {name: features, mountPath: /run/features.d}
      volumes:
      - name: socket
        hostPath: {path: /run/occd, type: DirectoryOrCreate}
      - name: cache
        hostPath: {path: /var/lib/occd, type: DirectoryOrCreate}
      - name: features
        hostPath: {path: {{ quote $.Values.featuresDirectory }}, type: DirectoryOrCreate}
      - name: dev
        hostPath: {path: /dev, type: Directory}
      {{- if $nvidia }}
      - name: proc
        hostPath: {path: /proc, type: Directory}
      - name: sys
        hostPath: {path: /sys, type: Directory}
      - name: validations
        hostPath: {path: /run/nvidia/validations, type: DirectoryOrCreate}
      {{- end }}
{{- end }}
{{- end }}
