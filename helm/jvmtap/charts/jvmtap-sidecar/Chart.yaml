apiVersion: v2
name: jvmtap-sidecar
description: A template that adds jvmtap to the pods of your own chart; it installs nothing itself
type: library
version: 0.1.0
