# Three nodes announce LoadBalancer addresses to an FRR router over BGP. BFD notices a silent node in 300 ms.
apiVersion: kindlab/v1
kind: Lab
name: edge
routers:
  - {name: tor, asn: 64500}
clusters:
  - name: edge
    workers: 2
    calico: {encapsulation: vxlan}
    metallb:
      pools: [{name: public, addresses: [198.51.100.0/28]}]
      bfdProfiles: [{name: fast, receiveInterval: 100, transmitInterval: 100, detectMultiplier: 3}]
      peers: [{router: tor, bfdProfile: fast}]
