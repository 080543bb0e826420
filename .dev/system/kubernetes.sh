# shellcheck shell=bash
# etcd, kube-apiserver, kube-scheduler and helm: those on PATH, or else conda-forge's.
need_apt iproute2 mount openssl util-linux
if ! hash etcd kube-apiserver kube-scheduler helm 2>/dev/null; then
    need_conda kubernetes kubernetes-server=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0
    export PATH=$PATH:$TOOLS/kubernetes/bin
fi
