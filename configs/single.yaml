# One node, with kind's default CNI and storage class.
apiVersion: kindlab/v1
kind: Lab
name: single
clusters:
  - name: single
