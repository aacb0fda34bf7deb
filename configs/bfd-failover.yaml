# A worker falls silent. The router with BFD notices in 300 ms; the one without waits for BGP's hold time.
apiVersion: kindlab/v1
kind: Lab
name: failover
images: ["busybox:1.37"]
routers:
  - {name: quick, asn: 64500}
  - {name: slow, asn: 64501}
clusters:
  - name: failover
    workers: 2
    metallb:
      pools: [{name: public, addresses: [198.51.100.0/28]}]
      bfdProfiles: [{name: fast, receiveInterval: 100, transmitInterval: 100, detectMultiplier: 3}]
      peers:
        - {router: quick, holdTime: 9s, bfdProfile: fast}
        - {router: slow, holdTime: 9s}
steps:
  - name: web
    apply:
      - apiVersion: apps/v1
        kind: DaemonSet
        metadata: {name: web}
        spec:
          selector: {matchLabels: &web {app: web}}
          template:
            metadata: {labels: *web}
            spec: {containers: [{name: web, image: "busybox:1.37", command: [httpd, -f, -p, "80", -h, /etc]}]}
      # With `Local`, no node passes requests on to the pod of one that has gone.
      - apiVersion: v1
        kind: Service
        metadata: {name: web, annotations: {metallb.io/loadBalancerIPs: 198.51.100.8}}
        spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: *web, ports: [{port: 80}]}
  - name: with-bfd
    needs: [web]
    in: quick
    failover: {fault: cut worker, to: "198.51.100.8:80", within: 1s}
  - name: without-bfd
    needs: [with-bfd]
    in: slow
    failover: {fault: cut worker, to: "198.51.100.8:80", within: 10s}
