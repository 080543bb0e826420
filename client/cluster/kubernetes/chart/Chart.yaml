apiVersion: v2
name: occd
description: Runs occd on each GPU node, and labels the node with what fits there
type: application
version: 0.3.0
appVersion: 0.3.0
