"""Stand-in devices as the vendors' DRA drivers publish them.

The attributes are those of cmd/gpu-kubelet-plugin in kubernetes-sigs/dra-driver-nvidia-gpu, and of
cmd/gpu-kubeletplugin in ROCm/k8s-gpu-dra-driver.
"""

DRIVERS = {"nvidia": "gpu.nvidia.com", "amd": "gpu.amd.com"}
PCI_IDS = {
    "AMD Instinct MI210": "0x740f",
    "AMD Instinct MI300X": "0x74a1",
    "AMD Instinct MI308X": "0x74a2",
    "AMD Radeon RX 7900 XTX": "0x744c",
}
ADDRESS = "resource.kubernetes.io/pciBusID"


def device_class(name, driver, kind=None):
    expression = f"device.driver == '{driver}'"
    if kind:
        expression += f" && device.attributes['{driver}'].type == '{kind}'"
    return {
        "metadata": {"name": name},
        "spec": {"selectors": [{"cel": {"expression": expression}}]},
    }


CLASSES = [
    device_class("gpu.nvidia.com", "gpu.nvidia.com", "gpu"),
    device_class("mig.nvidia.com", "gpu.nvidia.com", "mig"),
    device_class("gpu.amd.com", "gpu.amd.com"),
    {"metadata": {"name": "any"}, "spec": {}},
]


def entry(name, texts, others, **capacity):
    return {
        "name": name,
        "attributes": {**{key: {"string": text} for key, text in texts.items()}, **others},
        "capacity": {key: {"value": str(amount)} for key, amount in capacity.items()},
    }


def nvidia(name, card, texts, **capacity):
    major, minor = divmod(int(card.arch.removeprefix("sm_")), 10)
    versions = {
        "cudaComputeCapability": {"version": f"{major}.{minor}.0"},
        "driverVersion": {"version": "580.65.6"},
        "cudaDriverVersion": {"version": "13.0.0"},
    }
    common = {"productName": card.name, "brand": "Nvidia", ADDRESS: card.pci}
    return entry(name, {**common, **texts}, versions, **capacity)


def nvidia_gpu(name, card):
    return nvidia(name, card, {"type": "gpu", "uuid": card.uuid}, memory=card.memory)


def nvidia_mig(name, card, profile, sms, **texts):
    """Without a uuid, it is an instance that dynamic MIG has yet to make."""
    texts = {"type": "mig", "parentUUID": card.uuid, "profile": profile, **texts}
    return nvidia(name, card, texts, multiprocessors=sms, copyEngines=1)


def amd(name, card, mode, texts, **capacity):
    common = {
        "type": "amdgpu" if mode in ("", "spx") else "amdgpu-partition",
        "productName": card.name.replace(" ", "_"),
        "deviceID": PCI_IDS[card.name],
        ADDRESS: card.pci[:-1] + "0",
    }
    units = card.sms * (2 if card.arch.startswith("gfx11") else 1)
    sizes = {"memory": card.memory, "computeUnits": units, "simdUnits": 4 * card.sms}
    return entry(name, {**common, **texts}, {"numaNode": {"int": 0}}, **sizes, **capacity)


def amd_gpu(name, card):
    mode = card.partition.lower()
    return amd(name, card, mode, {"partitionProfile": f"{mode}_nps1"} if mode else {})


def amd_auto_partition(name, card, mode, count):
    """One way in which the driver would partition a whole card on demand."""
    texts = {"computePartition": mode, "memoryPartition": "nps1", "pciAddr": card.pci}
    return amd(name, card, mode, texts, partitions=count)


def published(node):
    """(stand-in device, its entry) for all that the drivers find on a stand-in node."""
    for number, card in enumerate(node.devices):
        name = f"gpu-{number}"
        if not card.instances:
            yield card, (amd_gpu if card.vendor == "amd" else nvidia_gpu)(name, card)
        for place, part in enumerate(card.instances):
            # The profile and the SMs of the GPU instance, where CUDA shows something else.
            profile, sms = getattr(part, "instance", (part.name.partition(" MIG ")[2], part.sms))
            yield part, nvidia_mig(f"{name}-mig-{place}", card, profile, sms, uuid=part.uuid)


def resource_slice(node, driver, devices):
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": devices}
    return {"metadata": {"name": f"{node}-{driver}"}, "spec": spec}
