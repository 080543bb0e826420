{{/* The nodes of each vendor, as nodeSelectorTerms. */}}

{{/*
The GPU Operator's label, and Node Feature Discovery's, which names a PCI device by class and vendor
or by vendor alone.
*/}}
{{- define "occd.nvidiaLabels" -}}
- nvidia.com/gpu.present
- feature.node.kubernetes.io/pci-10de.present
- feature.node.kubernetes.io/pci-0300_10de.present
- feature.node.kubernetes.io/pci-0302_10de.present
{{- end }}

{{/* The Operator pauses gpu.deploy.client to change MIG or the driver. Before 26.7 it has none. */}}
{{- define "occd.nodes.nvidia" }}
{{- range include "occd.nvidiaLabels" . | fromYamlArray }}
- matchExpressions:
  - {key: {{ . }}, operator: In, values: ["true"]}
  - {key: nvidia.com/gpu.deploy.client, operator: In, values: ["true"]}
- matchExpressions:
  - {key: {{ . }}, operator: In, values: ["true"]}
  - {key: nvidia.com/gpu.deploy.client, operator: DoesNotExist}
{{- end }}
{{- end }}

{{/* The first two are of AMD's GPU Operator. A node has one socket, so NVIDIA's pod goes first. */}}
{{- define "occd.nodes.amd" }}
{{- range list "amd-gpu" "amd-vgpu" "pci-1002.present" "pci-0300_1002.present" "pci-0380_1002.present" "pci-1200_1002.present" }}
- matchExpressions:
  - {key: feature.node.kubernetes.io/{{ . }}, operator: In, values: ["true"]}
  {{- if $.Values.nvidia.image }}
  {{- range include "occd.nvidiaLabels" $ | fromYamlArray }}
  - {key: {{ . }}, operator: NotIn, values: ["true"]}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
