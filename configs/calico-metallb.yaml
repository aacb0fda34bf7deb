# Three nodes with Calico, and LoadBalancer addresses from the lab's own network, announced by ARP.
apiVersion: kindlab/v1
kind: Lab
name: l2
clusters:
  - name: l2
    workers: 2
    calico: {encapsulation: vxlan}
    metallb: {}
