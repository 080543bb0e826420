apiVersion: v2
name: occd
description: Runs occd on each GPU node, and labels the node with what fits there
type: application
version: 0.2.0
appVersion: 0.2.0
