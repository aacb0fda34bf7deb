# Three control planes behind a balancer. The cluster outlives any one of them.
apiVersion: kindlab/v1
kind: Lab
name: ha
clusters:
  - name: ha
    nodes: [{role: control-plane}, {role: control-plane}, {role: control-plane}]
