# A tag such as v0.1.0 publishes a release. Each runner is native, because it runs the binary for its man pages.
name: Release
on:
  push: {tags: ["v*"]}
permissions: {contents: read}
defaults:
  run: {shell: bash}
jobs:
  build:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      matrix:
        include:
          - {target: x86_64-unknown-linux-musl, runner: ubuntu-24.04}
          - {target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm}
          - {target: x86_64-apple-darwin, runner: macos-15-intel}
          - {target: aarch64-apple-darwin, runner: macos-15}
          - {target: x86_64-pc-windows-msvc, runner: windows-2025}
    env:
      TRIPLE: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: rustup toolchain install stable --profile minimal --no-self-update --target "$TRIPLE" && rustup default stable
      - name: Install a C compiler for ring
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y musl-tools
          echo "CC_${TRIPLE//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: cargo build --release --locked -p kindlab --target "$TRIPLE"
      - name: Pack
        run: |
          name=kindlab-$GITHUB_REF_NAME-$TRIPLE
          binary=target/$TRIPLE/release/kindlab
          [ "$RUNNER_OS" != Windows ] || binary+=.exe
          version=$("$binary" --version)
          if [ "$version" != "kindlab ${GITHUB_REF_NAME#v}" ]; then
            echo "::error file=Cargo.toml::The tag is $GITHUB_REF_NAME, but the binary is $version."
            exit 1
          fi
          mkdir -p dist "$name/man" "$name/completions"
          cp "$binary" LICENSE README.md "$name"
          "$binary" man "$name/man"
          for pair in bash=kindlab.bash zsh=_kindlab fish=kindlab.fish powershell=_kindlab.ps1 elvish=kindlab.elv; do
            "$binary" completions "${pair%=*}" >"$name/completions/${pair#*=}"
          done
          if [ "$RUNNER_OS" = Windows ]; then
            7z a "dist/$name.zip" "$name"
          else
            # Otherwise macOS adds a `._` file for each extended attribute.
            COPYFILE_DISABLE=1 tar -czf "dist/$name.tar.gz" "$name"
          fi
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.target }}", path: dist, if-no-files-found: error}
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions: {contents: write}
    steps:
      - uses: actions/download-artifact@v4
        with: {merge-multiple: true}
      - run: sha256sum kindlab-* >SHA256SUMS
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          flags=(--verify-tag --generate-notes --title "kindlab ${GITHUB_REF_NAME#v}")
          [[ $GITHUB_REF_NAME != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" kindlab-* SHA256SUMS
