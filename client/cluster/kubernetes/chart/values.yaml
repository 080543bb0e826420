# A vendor gets a DaemonSet if its image is set. Build the images from the Containerfile.

nvidia:
  image: ""
  # Brings the driver's libraries. Set it to "" where NVIDIA's runtime is the default.
  runtimeClassName: nvidia
  # For a GPU Operator with cdi.nriPluginEnabled, which has no runtime class.
  nri: false
  # From GPU Operator 26.7 on, nvidia.com/gpu.deploy.client: "true" makes it wait for the pod to end.
  nodeSelector: {}

amd:
  image: ""
  nodeSelector: {}

imagePullPolicy: IfNotPresent
imagePullSecrets: []
priorityClassName: ""
# Besides those for the taints nvidia.com/gpu and amd.com/gpu.
tolerations: []
# More arguments of occd.
args: []
# Of the occd container. No memory limit: a vendor's library needs far more than the daemon, for moments.
resources:
  requests: {cpu: 10m, memory: 32Mi}
# Where Node Feature Discovery reads feature files, on the host.
featuresDirectory: /etc/kubernetes/node-feature-discovery/features.d
