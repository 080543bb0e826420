# Hooks for nvidia-mig-parted that pause occd. Give this file to --hooks-file, or merge it into
# yours: each pause first in its list, and the resume last. The paths are those of the packages.
version: v1
hooks:
  pre-apply-mode:
  - command: /usr/libexec/occd/mig-parted-hook
    args: [pause]
  pre-apply-config:
  - command: /usr/libexec/occd/mig-parted-hook
    args: [pause]
  apply-exit:
  - command: /usr/libexec/occd/mig-parted-hook
    args: [resume]
