# One cluster in two racks. Each rack's nodes peer with its leaf, and a client beyond the spines reaches both by ECMP.
apiVersion: kindlab/v1
kind: Lab
name: fabric
networks: [{name: rack1}, {name: rack2}, {name: outside}]
routers:
  - {name: leaf1, asn: 65001, networks: [rack1]}
  - {name: leaf2, asn: 65002, networks: [rack2]}
  - {name: border, asn: 65003, networks: [outside]}
  - {name: spine1, asn: 65000}
  - {name: spine2, asn: 65000}
links:
  - {between: [leaf1, spine1], bfd: &fast {receiveInterval: 100, transmitInterval: 100}}
  - {between: [leaf1, spine2], bfd: *fast}
  - {between: [leaf2, spine1], bfd: *fast}
  - {between: [leaf2, spine2], bfd: *fast}
  - {between: [border, spine1], bfd: *fast}
  - {between: [border, spine2], bfd: *fast}
hosts: [{name: client, network: outside}]
clusters:
  - name: fabric
    nodes:
      - {role: control-plane, network: rack1}
      - {role: worker, network: rack1}
      - {role: worker, network: rack2}
    calico: {encapsulation: vxlan}
    metallb:
      bfdProfiles: [{name: fast, receiveInterval: 100, transmitInterval: 100}]
      peers: [{router: leaf1, bfdProfile: fast}, {router: leaf2, bfdProfile: fast}]
