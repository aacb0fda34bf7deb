# The shipped labs, the tests that need a real kubelet, the benchmark and the Action, all on stock images.
name: Stock images
on:
  workflow_dispatch:
  push: {branches: [main]}
  schedule: [{cron: "17 4 * * 1"}]
permissions: {contents: read}
jobs:
  stock:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        command: ["scripts/test --stock", "scripts/bench --stock"]
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      - run: sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288
      - run: go install sigs.k8s.io/kind@v0.33.0 && echo "$(go env GOPATH)/bin" >>"$GITHUB_PATH"
      - shell: bash
        run: ${{ matrix.command }} | tee -a "$GITHUB_STEP_SUMMARY"
  action:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288
      - id: lab
        uses: ./.github/actions/lab
        with: {config: configs/calico-metallb.yaml, registry: true, kubectl_version: v1.37.0}
      - env:
          LAB: ${{ steps.lab.outputs.name }}
          KUBECONFIG: ${{ steps.lab.outputs.kubeconfig }}
          REGISTRY: ${{ steps.lab.outputs.LOCAL_REGISTRY }}
          JUNIT: ${{ steps.lab.outputs.junit }}
        run: |
          kubectl get nodes
          curl -fsS "http://$REGISTRY/v2/"
          test -s "$JUNIT"
          kindlab down "$LAB"
