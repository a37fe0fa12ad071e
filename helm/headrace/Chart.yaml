apiVersion: v2
name: headrace
description: The operator for Headrace's streaming batch jobs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [batch-inference, data-pipelines, gpu]
