name: kindlab
description: Bring up a Kubernetes lab and wait until packets flow. Takes the inputs of helm/kind-action.

# No input has a default here, so that scripts/action can tell which ones a workflow has set.
inputs:
  config:
    description: A lab file or a kind config. Without it, kindlab.yaml, and failing that one node.
  cluster_name:
    description: The lab's name. Without it, a lab file keeps its own and anything else is chart-testing.
  node_image:
    description: The image of every node.
  kubeconfig:
    description: The kubeconfig to merge into. Without it, the one that kubectl would choose.
  wait:
    description: A duration that is added to `timeout`.
  verbosity:
    description: Above 0, turns on kindlab's debug log.
  kubectl_version:
    description: A kubectl to download, such as v1.35.0. Without it, the runner's own stays.
  registry:
    description: "`true` adds a local registry."
  registry_port:
    description: That registry's port on localhost. Without it, 5000.
  cloud_provider:
    description: "`true` adds MetalLB, which gives LoadBalancer Services their addresses."
  install_only:
    description: "`true` puts kindlab on the PATH and makes no lab."
  version:
    description: Has no effect, since kind is not installed.
  registry_image:
    description: Has no effect, since kindlab chooses the registry's image.
  registry_name:
    description: Has no effect, since the registry is reached as localhost.
  registry_enable_delete:
    description: Has no effect, since the registry always allows deleting.
  ignore_failed_clean:
    description: Has no effect, since the action does not remove the lab.
  timeout:
    description: How long the whole lab may take, image pulls included. Without it, 10m.
  args:
    description: More arguments for `kindlab up`, one on each line.
  binary:
    description: A kindlab binary to use, by path or by name. Without it, the action builds its own checkout.

outputs:
  name:
    description: The lab's name.
    value: ${{ steps.up.outputs.name }}
  kubeconfig:
    description: The kubeconfig that holds the lab's contexts.
    value: ${{ steps.up.outputs.kubeconfig }}
  LOCAL_REGISTRY:
    description: The local registry as localhost:PORT, if the lab has one.
    value: ${{ steps.up.outputs.LOCAL_REGISTRY }}
  json:
    description: The path of the run's report as JSON.
    value: ${{ steps.up.outputs.json }}
  report:
    description: The path of the run's report as HTML.
    value: ${{ steps.up.outputs.report }}
  junit:
    description: The path of the run's report as JUnit XML.
    value: ${{ steps.up.outputs.junit }}
  logs:
    description: The path of the log bundle, after a failure.
    value: ${{ steps.up.outputs.logs }}

runs:
  using: composite
  steps:
    - id: keys
      shell: bash
      run: '"$GITHUB_ACTION_PATH/../../../scripts/action" keys'
      env:
        INPUT_CONFIG: ${{ inputs.config }}

    # Restoring and saving are apart, because actions/cache alone saves nothing in a job that fails.
    - id: binary
      if: inputs.binary == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.keys.outputs.binary_path }}
        key: ${{ steps.keys.outputs.binary_key }}
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/../../../scripts/action" install'
      env:
        INPUT_BINARY: ${{ inputs.binary }}
        INPUT_KUBECTL_VERSION: ${{ inputs.kubectl_version }}
    - if: inputs.binary == '' && steps.binary.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.keys.outputs.binary_path }}
        key: ${{ steps.keys.outputs.binary_key }}

    - id: downloads
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.keys.outputs.downloads_path }}
        key: ${{ steps.keys.outputs.downloads_prefix }}
        restore-keys: ${{ steps.keys.outputs.downloads_prefix }}
    - id: up
      shell: bash
      run: '"$GITHUB_ACTION_PATH/../../../scripts/action" up'
      env:
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_CLUSTER_NAME: ${{ inputs.cluster_name }}
        INPUT_NODE_IMAGE: ${{ inputs.node_image }}
        INPUT_KUBECONFIG: ${{ inputs.kubeconfig }}
        INPUT_WAIT: ${{ inputs.wait }}
        INPUT_VERBOSITY: ${{ inputs.verbosity }}
        INPUT_REGISTRY: ${{ inputs.registry }}
        INPUT_REGISTRY_PORT: ${{ inputs.registry_port }}
        INPUT_CLOUD_PROVIDER: ${{ inputs.cloud_provider }}
        INPUT_INSTALL_ONLY: ${{ inputs.install_only }}
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_REGISTRY_IMAGE: ${{ inputs.registry_image }}
        INPUT_REGISTRY_NAME: ${{ inputs.registry_name }}
        INPUT_REGISTRY_ENABLE_DELETE: ${{ inputs.registry_enable_delete }}
        INPUT_IGNORE_FAILED_CLEAN: ${{ inputs.ignore_failed_clean }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_ARGS: ${{ inputs.args }}
    - if: >-
        !cancelled() && steps.up.outputs.downloads_key != ''
        && steps.up.outputs.downloads_key != steps.downloads.outputs.cache-matched-key
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.keys.outputs.downloads_path }}
        key: ${{ steps.up.outputs.downloads_key }}

    - if: failure() && steps.up.outputs.artifact != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ steps.up.outputs.artifact }}
        path: |
          ${{ steps.up.outputs.logs }}
          ${{ steps.up.outputs.report }}
          ${{ steps.up.outputs.junit }}
