apiVersion: v2
name: nestfs
description: ReadWriteMany and Block volumes for clusters that run in containers
type: application
version: 0.2.0
appVersion: dev
kubeVersion: ">=1.22.0-0"
