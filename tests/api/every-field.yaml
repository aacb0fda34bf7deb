apiVersion: kindlab/v1
kind: Lab
routers: [{name: tor, asn: 64500}]
clusters:
  - name: new
    workers: 1
    networking: {ipFamily: dual}
    calico: {encapsulation: ipip}
    metallb:
      pools:
        - name: routed
          labels: {tier: a}
          addresses: [198.51.100.0/28, 198.51.100.20-198.51.100.29]
          autoAssign: false
          avoidBuggyIPs: true
          serviceAllocation:
            priority: 1
            namespaces: [shop]
            namespaceSelectors: &any [{matchExpressions: [{key: a, operator: NotIn, values: [b]}]}]
            serviceSelectors: *any
        - name: local
      l2Advertisements: [{ipAddressPools: [local], nodeSelectors: *any, serviceSelectors: *any, interfaces: [eth0]}]
      bgpAdvertisements:
        - {ipAddressPoolSelectors: [{matchLabels: {tier: a}}], peers: [tor], nodeSelectors: *any, aggregationLength: 30, aggregationLengthV6: 126, localPref: 5, communities: [quiet, "1:2", "large:1:2:3"]}
      communities: [{name: quiet, value: "65535:65282"}]
      secrets: [{name: bgp, password: s3cret}]
      bfdProfiles: [{name: fast, receiveInterval: 50, transmitInterval: 60, detectMultiplier: 4, echoInterval: 70, echoMode: false, passiveMode: true, minimumTtl: 250}]
      peers:
        - {router: tor, bfdProfile: fast, passwordSecret: {name: bgp}, holdTime: 1m30s, keepaliveTime: 10s, connectTime: 2s, dualStackAddressFamily: true, enableGracefulRestart: true}
        - {name: far, peerAddress: 203.0.113.1, dynamicASN: external, localASN: 65001, peerPort: 1179, sourceAddress: 203.0.113.2, routerID: 1.1.1.1, password: other, ebgpMultiHop: true, vrf: red, disableMP: true, nodeSelectors: *any}
  - name: six
    networking: {ipFamily: ipv6}
    calico: {encapsulation: none, asNumber: 65010, peers: [tor]}
    metallb: {}
  - name: old
    kubernetes: 1.35
    calico: {version: 3.31}
    metallb: {version: 0.15, bfdProfiles: [{name: a}], peers: [{router: tor, bfdProfile: a}]}
