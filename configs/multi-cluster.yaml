# Two clusters on one network. Every node reaches the other cluster's pods and Services.
apiVersion: kindlab/v1
kind: Lab
name: multi
clusters:
  - {name: east, workers: 1, metallb: {}}
  - {name: west, workers: 1, metallb: {}}
