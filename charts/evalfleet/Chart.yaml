apiVersion: v2
name: evalfleet
description: An operator that evaluates language models on benchmarks.
type: application
version: 0.1.0
appVersion: "0.1.0"
