shared:
  - &pod {containers: [{name: app, image: app}], initContainers: [{name: setup, image: app}]}
  - &workload {replicas: 2, selector: &selector {matchLabels: {app: a}}, template: &template {metadata: {labels: {app: a}}, spec: *pod}}
  - &when {lastTransitionTime: "2027-01-01T00:00:00Z"}
  - &job {template: {spec: {<<: *pod, restartPolicy: Never}}}
  - &request {request: REQUEST, signerName: example.org/signer, usages: [client auth]}

definitions:
  - [gateway.networking.k8s.io, GatewayClass, true]
  - [gateway.networking.k8s.io, Gateway, true]
  - [gateway.networking.k8s.io, HTTPRoute, true]
  - [example.org, Database, true]
  - [example.org, Setting, false]

cases:
  - at: /apis/apps/v1/namespaces/default/deployments
    object: {metadata: {name: a}, spec: *workload}
    states:
      - {waiting: has not seen the latest change}
      - status: {observedGeneration: 1, replicas: 3, updatedReplicas: 1, readyReplicas: 2, availableReplicas: 2, conditions: [{type: Available, status: "True"}]}
        waiting: 1 of 2 pods updated
        kubectl: wait --for=condition=Available
      - {status: {updatedReplicas: 2}, waiting: 1 old pods are still there}
      - {status: {replicas: 2}}
      - {status: {conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]}, failed: ProgressDeadlineExceeded}
      - {spec: {replicas: 3, paused: true}, waiting: has not seen the latest change}
      - {status: {observedGeneration: 2, conditions: [{type: ReplicaFailure, status: "True", message: quota}]}, waiting: "quota; it is paused"}
  - at: /apis/apps/v1/namespaces/default/daemonsets
    object: {metadata: {name: a}, spec: {selector: *selector, template: *template}}
    states:
      - {status: {observedGeneration: 1}, waiting: 0 of 1 pods scheduled, kubectl: rollout status}
      - {status: {desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 1, numberReady: 2, numberAvailable: 2}, waiting: 1 of 2 pods updated}
      - {status: {updatedNumberScheduled: 2}}
  - at: /apis/apps/v1/namespaces/default/statefulsets
    object: {metadata: {name: a}, spec: *workload}
    states:
      - {status: {observedGeneration: 1, replicas: 2, readyReplicas: 2, updatedReplicas: 2, currentRevision: a, updateRevision: b}, waiting: update has not finished}
      - {spec: {updateStrategy: {rollingUpdate: {partition: 1}}}, status: {observedGeneration: 2, updatedReplicas: 1}}
      - {spec: {minReadySeconds: 5}, status: {observedGeneration: 3}, waiting: 0 of 2 pods available}
      - {spec: {updateStrategy: {type: OnDelete, rollingUpdate: null}}, status: {observedGeneration: 4, availableReplicas: 2, updatedReplicas: 0}}
  - at: /apis/apps/v1/namespaces/default/replicasets
    object: {metadata: {name: a}, spec: *workload}
    states:
      - {status: {observedGeneration: 1, replicas: 2, fullyLabeledReplicas: 2, readyReplicas: 1}, waiting: 1 of 2 pods ready}
      - {status: {readyReplicas: 2, availableReplicas: 2}}
  - at: /api/v1/namespaces/default/pods
    object: {metadata: {name: a, finalizers: [example.org/hold]}, spec: *pod}
    states:
      - {status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}, waiting: Unschedulable}
      - {status: {conditions: [], initContainerStatuses: [{name: setup, state: {waiting: {reason: InvalidImageName}}}]}, failed: "`setup`: InvalidImageName", kubectl: wait --for=condition=Ready}
      - {status: {initContainerStatuses: [{name: setup, state: {waiting: {reason: ErrImagePull, message: i/o timeout}}}]}, waiting: i/o timeout}
      - {status: {initContainerStatuses: [{name: setup, state: {waiting: {reason: ImagePullBackOff, message: unauthorized}}}]}, failed: unauthorized}
      - {status: {initContainerStatuses: [], containerStatuses: [{name: app, restartCount: 1, state: {waiting: {reason: CrashLoopBackOff}}}]}, waiting: CrashLoopBackOff}
      - {status: {containerStatuses: [{name: app, restartCount: 4, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]}, failed: last exit 137 (OOMKilled)}
      - {status: {phase: Running, containerStatuses: [], conditions: [{type: ContainersReady, status: "True"}]}, waiting: "Running, but not ready"}
      - {status: {conditions: [{type: Ready, status: "True"}]}}
      - {delete: true, waiting: being deleted, kubectl: wait --for=condition=Ready}
  - at: /api/v1/namespaces/default/pods
    object: {metadata: {name: b}, spec: *pod}
    states: [{status: {phase: Failed, message: evicted}, failed: "it failed: evicted"}]
  - at: /api/v1/namespaces/default/pods
    object: {metadata: {name: c}, spec: *pod}
    states: [{status: {phase: Succeeded}, kubectl: wait --for=condition=Ready}]
  - at: /apis/batch/v1/namespaces/default/jobs
    object: {metadata: {name: a}, spec: *job}
    states:
      - {status: {failed: 1, active: 1, startTime: "2027-01-01T00:00:00Z"}, waiting: "1 pods active, 0 succeeded, 1 failed"}
      - {status: {active: 0, succeeded: 1, conditions: [{type: SuccessCriteriaMet, status: "True"}]}, waiting: 1 succeeded}
      - {status: {completionTime: "2027-01-01T00:00:01Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - at: /apis/batch/v1/namespaces/default/jobs
    object: {metadata: {name: b}, spec: {<<: *job, suspend: true}}
    states:
      - {waiting: it is suspended}
      - {status: {conditions: [{type: FailureTarget, status: "True", reason: BackoffLimitExceeded}]}, failed: BackoffLimitExceeded, kubectl: wait --for=condition=Complete}
  - at: /api/v1/nodes
    object: {metadata: {name: a}}
    states:
      - {status: {conditions: [{type: Ready, status: Unknown}, {type: DiskPressure, status: "True"}]}, waiting: Ready=Unknown; DiskPressure=True}
      - {status: {conditions: [{type: Ready, status: "True"}, {type: NetworkUnavailable, status: "True"}]}, waiting: NetworkUnavailable=True, kubectl: wait --for=condition=Ready}
      - {status: {conditions: [{type: Ready, status: "True"}]}}
  - at: /api/v1/namespaces/default/services
    object: {metadata: {name: a}, spec: {ports: [{port: 80}]}}
    states:
      - {}
      - {spec: {type: LoadBalancer}, waiting: no load balancer address}
      - {status: {loadBalancer: {ingress: [{hostname: a.example}]}}}
  - at: /api/v1/namespaces/default/services
    object: {metadata: {name: b}, spec: {type: ExternalName, externalName: a.example}}
    states: [{}]
  - at: /apis/discovery.k8s.io/v1/namespaces/default/endpointslices
    object: {metadata: {name: a}, addressType: IPv4, endpoints: [{addresses: [10.0.0.1]}]}
    states: [{}]
  - at: /apis/discovery.k8s.io/v1/namespaces/default/endpointslices
    object: {metadata: {name: b}, addressType: IPv4, endpoints: [{addresses: [10.0.0.1], conditions: {ready: true, serving: false}}, {addresses: [10.0.0.2], conditions: {terminating: true}}]}
    states: [{waiting: no ready endpoint, kubectl: "wait '--for=jsonpath={.endpoints[0].conditions.ready}=true'"}]
  - at: /apis/networking.k8s.io/v1/namespaces/default/ingresses
    object: {metadata: {name: a}, spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
    states: [{waiting: no load balancer address}, {status: {loadBalancer: {ingress: [{ip: 10.0.0.1}]}}}]
  - at: /api/v1/namespaces/default/persistentvolumeclaims
    object: {metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
    states: [{waiting: not bound}, {status: {phase: Bound}}, {status: {phase: Lost}, failed: lost its volume}]
  - at: /apis/apiextensions.k8s.io/v1/customresourcedefinitions
    object:
      metadata: {name: twins.example.org}
      spec: {group: example.org, scope: Cluster, names: {kind: Database, plural: twins}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}
    states: [{failed: NamesAccepted=False, kubectl: wait --for=condition=Established}]
  - at: /apis/apiregistration.k8s.io/v1/apiservices
    object: {metadata: {name: v1.missing.example.org}, spec: {group: missing.example.org, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {name: none, namespace: default}}}
    states: [{waiting: ServiceNotFound}, {spec: {service: null}}]
  - at: /api/v1/namespaces
    object: {metadata: {name: a}}
    states: [{}, {delete: true, failed: being deleted}]
  - at: /apis/policy/v1/namespaces/default/poddisruptionbudgets
    object: {metadata: {name: a}, spec: {minAvailable: 2, selector: *selector}}
    states:
      - {waiting: has not seen the latest change}
      - {status: {observedGeneration: 1, desiredHealthy: 2, currentHealthy: 1}, waiting: 1 of 2 pods healthy}
      - {status: {currentHealthy: 2, conditions: [{<<: *when, type: DisruptionAllowed, status: "False", reason: InsufficientPods}]}, kubectl: wait --for=condition=DisruptionAllowed}
      - {status: {conditions: [{<<: *when, type: DisruptionAllowed, status: "False", reason: SyncFailed}]}, waiting: SyncFailed}
  - at: /apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers
    object: {metadata: {name: a}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
    states:
      - {status: {conditions: [&able {type: AbleToScale, status: "True"}, {type: ScalingActive, status: "False", reason: FailedGetResourceMetric}]}, waiting: FailedGetResourceMetric}
      - {status: {conditions: [*able, {type: ScalingActive, status: "False", reason: ScalingDisabled}]}}
      - {status: {conditions: [*able, {type: ScalingActive, status: "True"}, {type: ScalingLimited, status: "True"}]}}
  - at: /apis/certificates.k8s.io/v1/certificatesigningrequests
    object: {metadata: {name: a}, spec: *request}
    states:
      - {waiting: not approved yet}
      - {approval: {conditions: [{type: Approved, status: "True"}]}, waiting: not issued yet, kubectl: wait --for=condition=Approved}
      - {status: {certificate: CERTIFICATE}}
  - at: /apis/certificates.k8s.io/v1/certificatesigningrequests
    object: {metadata: {name: b}, spec: *request}
    states: [{approval: {conditions: [{type: Denied, status: "True", reason: Policy}]}, failed: "Denied=True: Policy"}]
  - at: /apis/flowcontrol.apiserver.k8s.io/v1/flowschemas
    object: {metadata: {name: a}, spec: {priorityLevelConfiguration: {name: missing}}}
    states: [{waiting: Dangling=True}, {spec: {priorityLevelConfiguration: {name: global-default}}}]
  - at: /apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations
    object: {metadata: {name: a}, spec: {type: Limited, limited: {limitResponse: {type: Reject}}}}
    states: [{}]
  - at: /apis/internal.apiserver.k8s.io/v1alpha1/storageversions
    object: {metadata: {name: example.org.things}, spec: {}, status: {}}
    states:
      - {status: {conditions: [{type: AllEncodingVersionsEqual, status: "False", reason: Differ, message: differ}]}, waiting: AllEncodingVersionsEqual=False}
      - status:
          storageVersions: [{apiServerID: a, encodingVersion: v1, decodableVersions: [v1]}]
          commonEncodingVersion: v1
          conditions: [{type: AllEncodingVersionsEqual, status: "True", reason: Equal, message: equal}]
  - at: /apis/gateway.networking.k8s.io/v1/namespaces/default/gatewayclasses
    object: {apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: a}}
    states:
      - {status: {conditions: [{type: Accepted, status: "False", reason: Pending}]}, waiting: Pending}
      - {status: {conditions: [&accepted {type: Accepted, status: "True"}]}}
      - {status: {conditions: [{type: Accepted, status: "False", reason: InvalidParameters}]}, failed: InvalidParameters}
  - at: /apis/gateway.networking.k8s.io/v1/namespaces/default/gateways
    object: {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: a}, spec: {listeners: [{name: web}]}}
    states:
      - {status: {conditions: [*accepted, &programmed {type: Programmed, status: "True"}]}, waiting: "listener `web`", kubectl: wait --for=condition=Programmed}
      - {status: {listeners: [{name: web, conditions: [*programmed, &resolved {type: ResolvedRefs, status: "True"}, {type: Conflicted, status: "True"}]}]}, waiting: Conflicted=True}
      - {status: {listeners: [{name: web, conditions: [*programmed, *resolved]}]}}
      - {status: {conditions: [{type: Accepted, status: "False", reason: ListenersNotValid}]}, failed: ListenersNotValid}
  - at: /apis/gateway.networking.k8s.io/v1/namespaces/default/httproutes
    object: {apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: a}, spec: {parentRefs: [{name: a}, {name: b}]}}
    states:
      - {status: {parents: [&first {parentRef: {name: a, namespace: default}, conditions: [*accepted, *resolved]}]}, waiting: "parent `b`"}
      - {status: {parents: [*first, {parentRef: {name: b}, conditions: [*accepted, *resolved]}]}, kubectl: wait --for=condition=Accepted}
  - at: /apis/example.org/v1/namespaces/default/databases
    object: {apiVersion: example.org/v1, kind: Database, metadata: {name: a}, spec: {size: 1}}
    states:
      - {waiting: has not reported on it}
      - {status: {conditions: [{type: Synced, status: "True"}]}, waiting: has no `Ready` condition}
      - {status: {conditions: [{type: Ready, status: "False"}]}, waiting: Ready=False}
      - {status: {conditions: [{type: Ready, status: "True"}, {type: Reconciling, status: "True"}]}, waiting: Reconciling=True, kubectl: wait --for=condition=Ready}
      - {status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}}
      - {spec: {size: 2}, waiting: "`Ready` is not reported yet"}
      - {status: {conditions: [{type: Stalled, status: "True", reason: NoDisk}]}, failed: NoDisk}
  - at: /apis/example.org/v1/namespaces/default/settings
    object: {apiVersion: example.org/v1, kind: Setting, metadata: {name: a}}
    states: [{}]
  - at: /api/v1/namespaces/default/configmaps
    object: {metadata: {name: a}}
    states: [{}, {delete: true, waiting: it does not exist}]
